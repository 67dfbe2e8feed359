"""What Ondol has to say about a version: its layout, findings and fixes, and how it differs from another."""

from ondol.rules.compare import Change, Comparison, compare
from ondol.rules.lint import RULES, lint
from ondol.rules.report import Finding, Fix, Layout, Report, RuleSettings

__all__ = [
    "RULES",
    "Change",
    "Comparison",
    "Finding",
    "Fix",
    "Layout",
    "Report",
    "RuleSettings",
    "compare",
    "lint",
]
