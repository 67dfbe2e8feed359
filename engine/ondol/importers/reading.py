"""Tells what each file is, and gathers them all in one archive."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, Field

from ondol.files import formats
from ondol.files.header import read_yaml
from ondol.files.text import NOT_UTF8, FileError, read_json, tidy
from ondol.importers import SUFFIXES, Braces, TextRole, dotprompt
from ondol.importers.archive import (
    FORMAT,
    Archive,
    ArchivedPartial,
    ArchivedTemplate,
    ArchivedText,
    ArchivedVersion,
    Named,
)
from ondol.importers.braces import braces_of, to_jinja
from ondol.importers.handlebars import makes_messages
from ondol.importers.langchain import is_langchain, spec_of_langchain
from ondol.importers.langfuse import read_langfuse
from ondol.importers.prompty import read_prompty
from ondol.importers.report import ImportResult
from ondol.importers.requests import spec_of_request
from ondol.importers.snippets import body_in_code, is_code
from ondol.importers.translate import PROVIDER_KEY, Variables, name_for, shaped
from ondol.jsontext import Json
from ondol.spec import DIALECT_NAMES

Item = TypeVar("Item", bound=Named)

_INCLUDE = re.compile(r"""(\{%[-+]?\s*+(?:include|extends|import|from)\s++)["']([^"'\n]{1,300})["']""")
_FENCED = re.compile(r"\s*+```\w*+(\n.*)```", re.DOTALL)
_LOOKS_LIKE_JSON = re.compile(r'\s*+(?:\[\s*+)?\{\s*+(?:["\'“}]|(?:model|messages)\s*+:)')
_NAMED_SYSTEM = re.compile(
    r"^system(?!atic|ic)|[._-]system$|system[ ._-]?(?:prompt|message|instruction)", re.IGNORECASE
)
_RULE_LINE = re.compile(r"^[ \t]*+---++[ \t]*+$", re.MULTILINE)
_JINJA = (".j2", ".jinja", ".jinja2", dotprompt.SUFFIX)
# Text under such a name may be a request as well as a prompt.
_PASTED = ("", ".txt", ".md")


class Upload(BaseModel):
    name: str = Field(
        max_length=1000, description="Its path, which names the template. Slashes make folders."
    )
    text: str | None = Field(description="Null for a file that is not UTF-8 text.")


class _PlainFile(ArchivedTemplate):
    """A text file. It becomes a template of one message, or a partial if another includes it."""


class _Context(NamedTuple):
    model: str
    role: TextRole
    braces: Braces
    dotprompt_partials: dict[str, str]
    """Their sources, by name."""

    def role_of(self, path: PurePosixPath) -> str:
        return self.role if self.role != "auto" else "system" if _NAMED_SYSTEM.search(path.stem) else "user"


def read_uploads(
    uploads: Sequence[Upload], model: str, role: TextRole = "auto", braces: Braces = "auto"
) -> tuple[Archive, list[ImportResult]]:
    """What could be read, and the files that could not. `model` is for prompts that name none."""
    whole, unread = Archive(), []
    context = _Context(model, role, braces, _dotprompt_partials(uploads))
    templates: dict[str, ArchivedTemplate] = {}
    partials: dict[str, ArchivedPartial] = {}
    for upload in uploads:
        try:
            archive = _read(upload, context)
            new_templates = _untaken(archive.templates, templates, upload.name)
            partials |= _untaken(archive.partials, partials, upload.name)
            templates |= new_templates
            whole.settings = whole.settings or archive.settings
        except FileError as error:
            unread.append(ImportResult(kind="file", name=upload.name, problems=[error.detail]))
    _make_partials_of_included_files(templates, partials)
    whole.templates, whole.partials = list(templates.values()), list(partials.values())
    return whole, unread


def _dotprompt_partials(uploads: Sequence[Upload]) -> dict[str, str]:
    """`_name.prompt` is Jinja like any other `.prompt` file with no header, unless a dotprompt comes too."""
    texts = {
        PurePosixPath(each.name).stem: tidy(each.text)
        for each in uploads
        if each.name.lower().endswith(dotprompt.SUFFIX) and each.text and "\0" not in each.text
    }
    partials = {stem[1:]: text for stem, text in texts.items() if stem.startswith("_")}
    return partials if partials and any(map(dotprompt.is_dotprompt, texts.values())) else {}


def _untaken(items: list[Item], taken: dict[str, Item], source: str) -> dict[str, Item]:
    new: dict[str, Item] = {}
    for item in items:
        item.source = source
        other = taken.get(item.name) or new.setdefault(item.name, item)
        if other is not item and other.model_dump() != item.model_dump():
            raise FileError(
                f"`{item.name[:128]}` also comes from {other.source}. Rename one, or import it later."
            )
    return new


def _read(upload: Upload, context: _Context) -> Archive:
    if upload.text is None:
        raise FileError(NOT_UTF8)
    path, text = PurePosixPath(upload.name), tidy(upload.text)
    suffix = path.suffix.lower()
    if suffix and suffix not in SUFFIXES:
        raise FileError(f"Ondol imports files that end in {', '.join(SUFFIXES)}.")
    if suffix == formats.PARTIAL_SUFFIX:
        version = ArchivedText(content=formats.read_partial(text).text)
        return Archive(partials=[ArchivedPartial(name=name_for(path.stem), versions=[version])])
    if not text.strip():
        raise FileError("The file is empty.")
    if suffix == formats.TEMPLATE_SUFFIX:
        return _single(PurePosixPath(path.name), formats.read_template(text).spec, [])
    if suffix == ".prompty" or (not suffix and text.lstrip().startswith("---")):
        return _titled(read_prompty(_name_of(path), text, context.model), path)
    if suffix == dotprompt.SUFFIX:
        partials = context.dotprompt_partials
        if path.stem.startswith("_") and path.stem[1:] in partials and not makes_messages(text):
            return Archive(partials=[dotprompt.read_partial(path.stem[1:], text, partials)])
        if dotprompt.is_dotprompt(text):
            return _titled(dotprompt.read_dotprompt(_name_of(path), text, partials, context.model), path)
    if suffix == ".jsonl":
        lines = enumerate(text.split("\n"))
        return _from_langfuse([read_json(line, at) for at, line in lines if line.strip()], context)
    if suffix in (".yaml", ".yml"):
        if not is_langchain(data := read_yaml(text)):
            raise FileError("This YAML is not a prompt that LangChain saved.")
        return _from_json(path, data, context, [])
    if suffix in (".json", *_PASTED):
        code, notes = fenced[1] if (fenced := _FENCED.fullmatch(text.rstrip())) else text, list[str]()
        if is_code(code):
            return _from_json(path, body_in_code(code, notes), context, notes)
        if suffix == ".json" or (suffix != ".md" and _LOOKS_LIKE_JSON.match(code)):
            return _from_json(path, read_json(code), context, notes)
        if PROVIDER_KEY.search(text):
            raise FileError("It holds a provider's key. Give a request's JSON alone, or name a prompt `.j2`.")
    return _from_text(path, text.rstrip(" \t\n"), context)


def _from_text(path: PurePosixPath, text: str, context: _Context) -> Archive:
    role = context.role_of(path)
    notes = [f"It is one {role} message, for `{context.model}`."]
    if rules := len(_RULE_LINE.findall(text)):
        notes.append(
            f"It has {rules:,} line{'s' * (rules > 1)} of `---`, but is sent as one text. "
            "If it holds several prompts, or a header, split the file."
        )
    is_jinja = context.braces == "auto" and path.suffix.lower() in _JINJA
    braces = braces_of([text], "text" if is_jinja else context.braces, notes)
    content = to_jinja(text, braces, Variables(notes), str)
    version = ArchivedVersion(spec={"model": context.model, "messages": [{"role": role, "content": content}]})
    return _titled(_PlainFile(name=_name_of(path), versions=[version], notes=notes), path)


def _from_json(path: PurePosixPath, data: Any, context: _Context, notes: list[str]) -> Archive:
    match data:
        case {"format": str(kind)} if kind.startswith("ondol-export"):
            if kind != FORMAT:
                raise FileError("It was exported by a newer Ondol. Upgrade this one first.")
            return shaped(Archive, data)
        case _ if is_langchain(data):
            return _single(path, spec_of_langchain(data, context.role_of(path), context.model, notes), notes)
        case [{"role": _}, *_]:
            return _single(path, spec_of_request({"messages": data}, context.model, notes), notes)
        case [_, *_]:
            return _from_langfuse(list(data), context)
        case {"data": [_, *_] as entries} | {"prompts": [_, *_] as entries}:
            return _from_langfuse(list(entries), context)
        case {"name": _, "prompt": _}:
            return _from_langfuse([data], context)
        case {"model": str(named), "messages": _} if named.partition(":")[0] in DIALECT_NAMES:
            return _single(path, dict(data), notes)
        case {"messages": _} | {"input": _}:
            return _single(path, spec_of_request(dict(data), context.model, notes), notes)
    raise FileError(
        "This JSON is not an export of Langfuse, LangChain or Ondol, nor a request to OpenAI or Anthropic."
    )


def _from_langfuse(entries: list[Any], context: _Context) -> Archive:
    role = "user" if context.role == "auto" else context.role
    return read_langfuse(entries, context.model, role, context.braces)


def _name_of(path: PurePosixPath) -> str:
    return name_for(str(path).removesuffix(path.suffix))


def _single(path: PurePosixPath, spec: Json, notes: list[str]) -> Archive:
    versions = [ArchivedVersion(spec=spec)]
    return _titled(ArchivedTemplate(name=_name_of(path), versions=versions, notes=notes), path)


def _titled(template: ArchivedTemplate, path: PurePosixPath) -> Archive:
    """A file's name that a template's cannot hold stays as the title."""
    own = unicodedata.normalize("NFC", path.stem)
    if not own.isascii():
        template.title = own if template.title in ("", own) else f"{own} ({template.title})"
        template.notes.append(f"`{own[:100]}` is now the title, and its name is `{template.name}`.")
    return Archive(templates=[template])


def _make_partials_of_included_files(
    templates: dict[str, ArchivedTemplate], partials: dict[str, ArchivedPartial]
) -> None:
    """Turns each file that another includes by its path into a partial."""
    plain = {each.source: each for each in templates.values() if isinstance(each, _PlainFile)}
    uses = Counter(map(posixpath.basename, plain))
    by_file_name = {
        name: each for source, each in plain.items() if uses[name := posixpath.basename(source)] == 1
    }
    included: dict[str, ArchivedTemplate] = {}

    def renamed(source: str, tag: re.Match[str]) -> str:
        # The loader's root is not known. It is the import's, or else the nearest folder that has the file.
        paths = [tag[2], *(posixpath.normpath(folder / tag[2]) for folder in PurePosixPath(source).parents)]
        file = next(filter(None, map(plain.get, paths)), by_file_name.get(posixpath.basename(tag[2])))
        if file is None or file.name in partials:
            return tag[0]
        included[file.name] = file
        return f"{tag[1]}'{file.name}'"

    for each in plain.values():
        message = each.versions[0].spec["messages"][0]
        message["content"] = _INCLUDE.sub(partial(renamed, each.source), message["content"])
    for name, file in included.items():
        version = ArchivedText(content=file.versions[0].spec["messages"][0]["content"])
        _, *notes = templates.pop(name).notes  # The first names the role, which a partial lacks.
        partials[name] = ArchivedPartial(name=name, source=file.source, versions=[version], notes=notes)
