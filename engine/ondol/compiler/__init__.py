"""A spec, compiled once into the plan that everything else reads."""

from ondol.compiler.inputs import Input
from ondol.compiler.message import CompiledMessage, Hole, Text
from ondol.compiler.plan import Plan, compile_spec

__all__ = ["CompiledMessage", "Hole", "Input", "Plan", "Text", "compile_spec"]
