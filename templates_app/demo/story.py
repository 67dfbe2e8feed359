"""The demo's templates, and what happened to each version. They are read from `data/`."""

import tomllib
from importlib.resources import files

from pydantic import BaseModel

from ondol.jsontext import Json

HOURS = 72
PARTIAL = "house-style"
RELEASED = "report-triage"
"""The template that has a test run and canaries."""

_DATA = files(__package__) / "data"


class Chapter(BaseModel, extra="forbid"):
    """One version. With no label, it is only saved."""

    message: str
    changes: Json = {}
    """Fields that replace those of the template's spec."""
    label: str | None = None
    hours: tuple[float, float] = (HOURS, HOURS)
    """From when until when it has calls."""
    calls_per_hour: float = 0
    drops_markers: bool = False
    canary: Json | None = None
    """The settings of a canary. It then shares the calls with the label's version."""
    is_tested: bool = False
    """Whether its answers are compared with the label's first."""


class Agent(BaseModel, extra="forbid"):
    """Each arrival is a task, which takes a call for each tool step and one for the answer."""

    placeholder: str
    tool_steps: tuple[int, int]
    """The fewest and the most."""
    results: list[str]
    """What the tools' results are made of."""


class Examples(BaseModel, extra="forbid"):
    """The test cases are each opening before each text."""

    variable: str
    openings: list[str]
    answers: dict[str, str]
    """What the simulated model says to each text."""


class Story(BaseModel, extra="forbid"):
    name: str
    title: str
    tags: list[str]
    spec: Json
    versions: list[Chapter]
    sentences: dict[str, list[str]] = {}
    """For each variable, what its values are made of."""
    agent: Agent | None = None
    test: Examples | None = None


def stories() -> list[Story]:
    return [
        Story(name=file.name.removesuffix(".toml"), **tomllib.loads(file.read_text("utf-8")))
        for file in sorted(_DATA.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".toml")
    ]


def partial_text() -> str:
    return (_DATA / f"{PARTIAL}.txt").read_text("utf-8")
