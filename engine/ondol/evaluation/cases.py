"""A test case, and the file that keeps a template's cases beside it: `topics.cases.jsonl`.

{"name": "refund", "variables": {"post": "I want my money back"}, "expected": "billing"}
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ondol.jsontext import Json

CASES_SUFFIX = ".cases.jsonl"
CASES_SUFFIXES = (CASES_SUFFIX, ".cases.csv")
MOST_CASES = 10_000
MOST_CHECKS = 20
NAME_LENGTH = 200

CheckType = Literal["equals", "contains", "json_field", "schema", "calls_tool", "judge"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Check(Strict):
    type: CheckType
    value: Any = Field(
        None, description="What to look for. Without it: the expected answer, or else the old version's."
    )
    field: str | None = Field(None, max_length=200, description="For `json_field`, such as `items.0.id`.")
    rubric: str | None = Field(None, max_length=10_000, description="For `judge`: what a good answer does.")

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if (self.type == "json_field") != bool(self.field):
            raise ValueError("a `json_field` check needs a `field`, and no other check takes one")
        if self.rubric and self.type != "judge":
            raise ValueError("only a `judge` check takes a `rubric`")
        if self.value is not None and self.type in ("schema", "judge"):
            raise ValueError(f"a `{self.type}` check takes no `value`")
        if self.value == "" and self.type in ("contains", "calls_tool"):
            raise ValueError(f"the `value` of a `{self.type}` check cannot be empty")
        return self

    @property
    def compares(self) -> bool:
        """Whether it needs something to compare with. A rubric such as "Is polite" does not."""
        if self.rubric:
            return "reference" in self.rubric.lower()
        return self.value is None and self.type != "schema"


class CheckOutcome(Strict):
    type: CheckType
    passed: bool
    reason: str


class Case(Strict):
    name: str = Field("", max_length=NAME_LENGTH, description="By default, one is made from the content.")
    variables: Json
    expected: Any = Field(None, description="Text, or JSON. Without it, the old version's answer counts.")
    checks: list[Check] = Field([], max_length=MOST_CHECKS, description="In place of the test run's.")

    def content(self) -> bytes:
        """All but the name, as JSON."""
        return orjson.dumps(self.model_dump(exclude={"name"}, exclude_defaults=True))

    @property
    def key(self) -> str:
        """Its name. One without is named by its content, so that adding it twice adds it once."""
        return " ".join(self.name.split()) or f"case-{sha256(self.content()).hexdigest()[:10]}"


def cases_path(template_file: Path, suffix: str = CASES_SUFFIX) -> Path:
    return template_file.with_name(template_file.stem + suffix)


def case_lines(cases: Iterable[Case]) -> Iterator[bytes]:
    """The lines of a cases file."""
    for case in cases:
        yield orjson.dumps(case.model_dump(exclude_defaults=True), option=orjson.OPT_APPEND_NEWLINE)
