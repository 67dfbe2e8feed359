"""Langfuse's export: a list with one entry for each version of each prompt."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from ondol.files.text import FileError
from ondol.importers import Braces
from ondol.importers.archive import (
    Archive,
    ArchivedLabel,
    ArchivedPartial,
    ArchivedTemplate,
    ArchivedText,
    ArchivedVersion,
)
from ondol.importers.braces import braces_of, to_jinja
from ondol.importers.requests import Content
from ondol.importers.settings import settings_for
from ondol.importers.tool_turns import ImportedToolTurn, with_tool_turns
from ondol.importers.translate import Variables, name_for, shaped, texts_in, with_hash
from ondol.jsontext import Json

_REFERENCE = re.compile(r"@@@langfusePrompt:(.{0,1000}?)@@@")
# Langfuse's JavaScript SDK, the only one that fills these in, drops all the braces.
_UNESCAPED = re.compile(r"\{(\{\{\s*+\w++\s*+\}\})\}")
_DEEPEST = 5
_LABEL_LENGTH = 64


class _Entry(BaseModel):
    name: str
    version: int | None = Field(None, ge=0, lt=2**31)
    prompt: Any
    config: Any = None
    tags: list[str] | None = None
    labels: list[str | int] | None = None
    message: str | None = Field(None, alias="commitMessage")
    author: str | None = Field(None, alias="createdBy")
    created_at: datetime | None = Field(None, alias="createdAt")

    def saved(self, number: int) -> Json:
        at = self.created_at and self.created_at.replace(tzinfo=self.created_at.tzinfo or UTC)
        return {"number": number, "message": self.message or "", "author": self.author, "created_at": at}


@dataclass
class _Uses:
    """The variables and partial versions that a text needs, counting the texts that it includes."""

    variables: Variables
    pins: dict[str, int]
    braces: Braces


def read_langfuse(entries: list[Any], fallback: str, role: str, braces: Braces) -> Archive:
    prompts: dict[str, dict[int, _Entry]] = {}
    losses: dict[str, list[str]] = {}
    for index, data in enumerate(entries, 1):
        name = data.get("name") if isinstance(data, dict) else None
        if not isinstance(name, str):
            raise FileError(
                f"Entry {index} has no `name`, so this is not Langfuse's export of prompts. "
                "For a log of requests, use `ondol audit` or the audit on the Import page."
            )
        versions = prompts.setdefault(name, {})
        try:
            entry = shaped(_Entry, data)
            number = len(versions) + 1 if entry.version is None else entry.version
            if versions.setdefault(number, entry) != entry:
                raise FileError(f"It is a second, different version {number}.")
        except FileError as error:
            losses.setdefault(name, []).append(f"Entry {index}: {error.detail}")
    export = _Export(prompts, fallback, role, braces)
    templates = [export.template(name, losses.get(name, [])) for name in prompts]
    return Archive(templates=templates, partials=export.partials())


class _Export:
    def __init__(
        self, prompts: dict[str, dict[int, _Entry]], fallback: str, role: str, braces: Braces
    ) -> None:
        self._prompts = prompts
        self._fallback, self._role, self._braces = fallback, role, braces
        self._names = _distinct({original: name_for(original) for original in prompts})
        self._labels = {
            name: {
                str(label): number for number in sorted(versions) for label in versions[number].labels or ()
            }
            for name, versions in prompts.items()
        }
        self._included: dict[tuple[str, int], tuple[str, _Uses]] = {}

    def template(self, original: str, losses: list[str]) -> ArchivedTemplate:
        name = self._names[original]
        template = ArchivedTemplate(name=name, title="" if name == original else original, losses=losses)
        for number, entry in sorted(self._prompts[original].items()):
            template.tags = entry.tags or template.tags
            try:
                template.versions.append(self._version(entry, number, template.notes))
            except FileError as error:
                template.losses.append(f"Version {number}: {error.detail}")
        labels, numbers = self._labels[original], list(self._prompts[original])
        if len(numbers) == 1 and numbers[0] > 1 and "production" not in labels:
            template.notes.append(
                "The export lacks its older versions, where `production` may be. Export “All versions”."
            )
        for label, renamed in _distinct(
            {each: _label_for(each) for each in labels if each != "latest"}
        ).items():
            template.labels.append(ArchivedLabel(name=renamed, version=labels[label]))
            if renamed != label:
                template.notes.append(f"The label `{label[:100]}` is now `{renamed}`.")
        return template

    def partials(self) -> list[ArchivedPartial]:
        """The versions that other prompts include."""
        partials: dict[str, ArchivedPartial] = {}
        for (original, number), (content, _) in sorted(self._included.items(), key=lambda item: item[0]):
            partial = partials.setdefault(original, ArchivedPartial(name=self._names[original]))
            partial.versions.append(
                ArchivedText(content=content, **self._prompts[original][number].saved(number))
            )
        return list(partials.values())

    def _version(self, entry: _Entry, number: int, notes: list[str]) -> ArchivedVersion:
        is_chat = isinstance(entry.prompt, list)
        turns = entry.prompt if is_chat else [{"role": self._role, "content": entry.prompt}]
        texts = [text for turn in turns if isinstance(turn, dict) for text in texts_in(turn.get("content"))]
        uses = _Uses(Variables(notes), {}, braces_of(texts, self._braces, notes))
        content = Content(lambda text: self._text(text, uses, 0), notes)
        messages = [self._message(turn, uses, content) for turn in with_tool_turns(turns, notes)]
        config = dict(entry.config) if isinstance(entry.config, dict) else {}
        if entry.config and not config:
            notes.append("Its `config` is not an object, and is left out.")
        spec = settings_for(config.pop("model", None), config, self._fallback, notes, has_config=True)
        spec |= {"messages": messages} | ({"variables": content.constants} if content.constants else {})
        return ArchivedVersion(spec=spec, partials=uses.pins, **entry.saved(number))

    def _message(self, turn: Any, uses: _Uses, content: Content) -> Json:
        match turn:
            case {"type": "placeholder", "name": str(name)}:
                return {"placeholder": uses.variables.name(name)}
            case {"role": str(), "content": _} | ImportedToolTurn():
                return content.message(turn)
        raise FileError("A message has neither a `role` and `content` nor a placeholder's `name`.")

    def _text(self, text: str, uses: _Uses, depth: int) -> str:
        pieces = _REFERENCE.split(text if uses.braces == "python" else _UNESCAPED.sub(r"\1", text))
        pieces[::2] = (
            to_jinja(piece, uses.braces, uses.variables, uses.variables.translate) for piece in pieces[::2]
        )
        pieces[1::2] = (self._include(reference, uses, depth + 1) for reference in pieces[1::2])
        return "".join(pieces)

    def _include(self, reference: str, uses: _Uses, depth: int) -> str:
        original, number = key = self._resolve(reference)
        if depth > _DEEPEST:
            raise FileError(f"Its prompts include each other, or more than {_DEEPEST} deep.")
        tag = f"{{% include '{self._names[original]}' %}}"
        if uses.pins.get(self._names[original]) == number and key in self._included:
            return tag
        if key not in self._included:
            text = self._prompts[original][number].prompt
            own = _Uses(Variables([]), {self._names[original]: number}, braces_of([text], self._braces, []))
            self._included[key] = self._text(text, own, depth), own
        own = self._included[key][1]
        for variable in own.variables.originals.values():
            uses.variables.name(variable)
        for name, pinned in own.pins.items():
            if uses.pins.setdefault(name, pinned) != pinned:
                raise FileError(f"It includes two versions of `{name}`, and a template pins one.")
        return tag

    def _resolve(self, reference: str) -> tuple[str, int]:
        fields = dict(field.partition("=")[::2] for field in reference.split("|"))
        name = fields.get("name", "")
        versions = self._prompts.get(name, {})
        if re.fullmatch("[0-9]{1,10}", fields.get("version", "")):
            number: int | None = int(fields["version"])
        elif fields.get("label") == "latest":
            number = max(versions, default=None)
        else:
            number = self._labels.get(name, {}).get(fields.get("label", ""))
        if number is None or number not in versions:
            raise FileError(
                f"It includes `{reference[:200]}`, which is not in the export. Export all versions."
            )
        if not isinstance(versions[number].prompt, str):
            raise FileError(f"It includes `{name}`, which is not a text prompt.")
        return name, number


def _label_for(original: str) -> str:
    label = name_for(original, _LABEL_LENGTH - 6)
    return f"label-{label}" if re.fullmatch("v?[0-9]+", label) else label


def _distinct(names: dict[str, str]) -> dict[str, str]:
    """Adds a hash to translated names that collide, except to one that translation left unchanged."""
    counts = Counter(names.values())
    return {
        original: name if counts[name] == 1 or name == original else with_hash(name, original, _LABEL_LENGTH)
        for original, name in names.items()
    }
