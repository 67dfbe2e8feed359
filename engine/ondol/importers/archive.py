"""What every importer makes, and the format of a team's export."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from ondol.jsontext import Json

FORMAT = "ondol-export/1"

Rule = dict[Literal["stranded_tokens", "cacheable_tokens"], Annotated[int, Field(ge=0, lt=2**31)]]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Saved(_Record):
    number: int = 1
    message: str = ""
    author: str | None = None
    created_at: AwareDatetime | None = None
    erased_at: AwareDatetime | None = Field(None, exclude_if=lambda at: at is None)
    """An erased version holds only a stand-in, which keeps the numbers of those after it."""


class ArchivedText(Saved):
    content: str


class Waiver(_Record):
    by: str
    reason: str
    at: AwareDatetime
    tokens: int = 0
    """How many stranded tokens it covers in later versions. An import counts them anew."""


class ArchivedVersion(Saved):
    spec: Json
    partials: dict[str, int] = {}
    """The pinned version of each, as the archive numbers them. Any other is taken at its newest."""
    rule: Rule = {}
    """The settings that it was judged by."""
    waiver: Waiver | None = None


class Move(_Record):
    kind: Literal["move", "rollback", "remove"]
    version: int | None
    by: str
    at: AwareDatetime


class ArchivedLabel(_Record):
    name: str
    version: int
    protected: bool = False
    connection: str | None = None
    history: list[Move] = []


class Named(_Record):
    name: str
    created_at: AwareDatetime | None = None
    updated_at: AwareDatetime | None = None
    source: str = Field("", exclude=True)
    """The file that it came from."""
    notes: list[str] = Field([], exclude=True)
    """What was changed on the way."""
    losses: list[str] = Field([], exclude=True)
    """The versions that could not be read, and why."""


class ArchivedPartial(Named):
    versions: list[ArchivedText] = []


class ArchivedTemplate(Named):
    title: str = ""
    tags: list[str] = []
    archived: bool = False
    versions: list[ArchivedVersion] = []
    labels: list[ArchivedLabel] = []


class Settings(_Record):
    rule: Rule = {}
    overrides: list[Json] = []


class Archive(_Record):
    format: str = FORMAT
    settings: Settings | None = None
    partials: list[ArchivedPartial] = []
    templates: list[ArchivedTemplate] = []
