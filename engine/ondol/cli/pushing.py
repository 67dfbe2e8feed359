"""`ondol push`. Every file is checked first, and if one is refused, none is saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import click

from ondol.cli.remote import Newest, Remote, check_name
from ondol.cli.terminal import counted, say
from ondol.client.errors import ApiError
from ondol.client.http import Api
from ondol.compiler import compile_spec
from ondol.errors import OndolError, SpecError
from ondol.files.folder import KINDS, Kind, PromptFolder, content_of, gather
from ondol.files.formats import digest, read_template
from ondol.files.partial_check import compile_partial
from ondol.files.text import FileError, read_text
from ondol.jsontext import Json
from ondol.spec import Spec


@dataclass(frozen=True, slots=True)
class Options:
    message: str
    dry_run: bool
    force: bool
    repin: bool


@dataclass(frozen=True, slots=True)
class _Change:
    path: Path
    content: Json | str
    parent: int
    includes: int
    why: str

    @property
    def kind(self) -> Kind:
        return KINDS[self.path.suffix]


def push_files(paths: Iterable[Path], options: Options) -> bool:
    """Returns whether every change was saved, and renders."""
    files = gather(paths)
    folder, *others = set(files.values())
    if others:
        raise OndolError("invalid", "These files belong to several folders. Push one at a time.")
    with Api() as api:
        push = _Push(folder, Remote(api), options)
        for file in files:
            push.consider(file)
        if push.refusals:
            click.echo(f"Nothing was saved: {counted(push.refusals, 'file')} refused.")
            return False
        return push.save()


def _in_file_terms(error: OndolError, path: Path) -> str:
    if not isinstance(error, SpecError) or (at := error.position) is None:
        return error.detail
    if at.partial:
        return f"Partial `{at.partial}`, line {at.partial_line}: {error.reason}"
    if KINDS[path.suffix] == "partials":
        return error.reason
    line, _ = read_template(read_text(path)).sections[at.message].locate(at.line, at.column)
    return f"Line {line}: {error.reason}"


class _Push:
    def __init__(self, folder: PromptFolder, remote: Remote, options: Options) -> None:
        self.refusals = 0
        self._folder, self._remote, self._options = folder, remote, options
        self._changes: dict[Path, _Change | None] = {}

    def consider(self, path: Path) -> bool:
        """Returns whether it needs a new version."""
        key = path.resolve()
        if key not in self._changes:
            self._changes[key] = None
            try:
                self._changes[key] = self._change_in(path)
            except OndolError as error:
                self.refusals += 1
                say("refused", path, _in_file_terms(error, path), "red")
        return self._changes[key] is not None

    def _change_in(self, path: Path) -> _Change | None:
        if path.suffix not in KINDS:
            raise FileError(f"`push` takes {' and '.join(KINDS)} files. Try `ondol import`.")
        kind, name = KINDS[path.suffix], check_name(path.stem)
        self._folder.find(kind, name)
        content, newest = content_of(path), self._remote.newest.get((kind, name))
        bases = self._folder.lock.bases(kind)
        base, local = bases.get(name), digest(content)
        is_edited = newest is None or local != newest.base.digest
        why = ""
        if newest and not is_edited:
            bases[name] = newest.base
            if kind == "partials" or not (
                changed := self._edited(newest.pins) or self._outdated(path, newest)
            ):
                return None
            why = f", for the partial {', '.join(changed)}"
        elif newest:
            if force := self._options.force:  # As in CI, whose lock file knows nothing of its earlier pushes.
                base = self._remote.last_in_common(kind, name, newest, base, local)
            elif self._folder.unmerged(path, base):
                raise FileError(f"Merge {base and base.merge} into it, and then delete that file.")
            if base and local == base.digest:
                say("behind", path, f"It has no edits, and version {newest.number} is newer. Pull it.")
                return None
            if not force and (not base or base.digest != newest.base.digest):
                raise FileError(f"Version {newest.number}, by {newest.author}, is newer. Pull, and merge it.")
        if (kind, name) in self._remote.archived:
            if is_edited:
                raise FileError("It is archived. Unarchive it first.")
            return None
        includes = self._includes(name, content)
        self._edited(includes)
        return _Change(path, content, newest.number if newest else 0, len(includes), why)

    def _edited(self, partials: Iterable[str]) -> list[str]:
        """Those that changed. They go along, or the server would pin other text than `lint` saw."""
        return [
            name for name in partials if (file := self._folder.find("partials", name)) and self.consider(file)
        ]

    def _includes(self, name: str, content: Json | str) -> list[str]:
        if isinstance(content, str):
            return [each for each in compile_partial(name, self._partial).partials if each != name]
        return list(compile_spec(Spec.parse(content), self._partial).partials)

    def _partial(self, name: str) -> str | None:
        if (text := self._folder.partial(name)) is not None:
            return text
        newest = self._remote.newest.get(("partials", name))
        return str(newest.content) if newest else None

    def _outdated(self, path: Path, newest: Newest) -> list[str]:
        pinned = (
            (name, number, self._remote.newest["partials", name]) for name, number in newest.pins.items()
        )
        names = [name for name, number, partial in pinned if partial and partial.number != number]
        if names and not self._options.repin:
            say("unchanged", path, f"It pins an older {', '.join(names)}. --repin takes the newest.")
            return []
        return names

    def save(self) -> bool:
        # A partial that includes another includes all that that one does, so it comes later.
        changes = sorted(filter(None, self._changes.values()), key=lambda each: (each.kind, each.includes))
        if self._options.dry_run:
            for change in changes:
                say("would save", change.path, f"as version {change.parent + 1}{change.why}", "green")
            rendering = []
        else:
            try:
                rendering = [self._save(change) for change in changes]
            finally:
                self._folder.save_lock()
        done = "to save" if self._options.dry_run else "saved"
        click.echo(f"{len(changes):,} {done}, {len(self._changes) - len(changes):,} unchanged")
        return all(rendering)

    def _save(self, change: _Change) -> bool:
        name = change.path.stem
        try:
            version = self._remote.save(
                change.kind, name, change.content, change.parent, self._options.message
            )
        except ApiError as error:
            say("refused", change.path, error.detail, "red")
            click.echo("The files after it were not saved.")
            raise click.exceptions.Exit(1 if error.status in (400, 409) else 2) from None
        self._folder.lock.bases(change.kind)[name] = Newest.of(version).base
        say("saved", change.path, f"as version {version['number']}{change.why}", "green")
        errors = [finding for finding in version.get("findings", ()) if finding["severity"] == "error"]
        for finding in errors:
            say("error", change.path, f"It takes no label and does not render: {finding['message']}", "red")
        return not errors
