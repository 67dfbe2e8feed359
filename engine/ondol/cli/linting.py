"""Runs the server's own rules on files, finds each finding's place in its file, and offers the fixes.

A fix changes the prompt or guesses about a variable, so none is applied without consent.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import unified_diff
from pathlib import Path

import click

from ondol.catalog import Catalog
from ondol.cli.terminal import harmless, styled
from ondol.compiler import compile_spec
from ondol.compiler.parse import PartialLookup
from ondol.errors import Position, SpecError
from ondol.files import formats
from ondol.files.folder import Base, PromptFolder, files_under, gather
from ondol.files.formats import TemplateFile, write_template
from ondol.files.partial_check import compile_partial
from ondol.files.text import FileError, read_text, write_text
from ondol.importers import DEFAULT_MODEL
from ondol.jsontext import Json
from ondol.release import WAIVABLE
from ondol.rules import Finding, RuleSettings, lint
from ondol.rules.report import Fix
from ondol.spec import Spec

_RISKS = {
    "declare": "Each new value of a `rarely` variable is a cache write, so it must have few.",
    "constant": "Callers can no longer set the variable.",
    "move": "It changes the prompt.",
    "reference": "It changes the prompt.",
    "partial": "It changes the prompt of each template that includes the partial, once that is pushed again.",
}
_HOW_OFTEN = (
    "Each new value of a `session` or `rarely` variable is a cache write, which pays only if it repeats."
)
_COPY_RISK = "Later changes to the partial no longer reach this template."
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@dataclass(frozen=True, slots=True)
class Diagnostic:
    path: Path
    finding: Finding
    start: tuple[int, int] = (1, 1)
    end: tuple[int, int] | None = None
    source: str | None = None
    """The line that it starts on."""

    @property
    def severity(self) -> str:
        return self.finding.severity

    @property
    def fixes(self) -> list[Fix]:
        return [self.finding.fix, *self.finding.other_fixes] if self.finding.fix else []


@dataclass
class Checked:
    path: Path
    text: str = ""
    file: TemplateFile | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def add(
        self, finding: Finding, start: tuple[int, int] | None, end: tuple[int, int] | None = None
    ) -> None:
        source = (
            next(iter(self.text.split("\n", start[0])[start[0] - 1 :]), None) if start and self.text else None
        )
        if start and finding.position:
            # The rules count lines from the top of the message.
            finding.message = finding.message.replace(
                f"on line {finding.position.line} ", f"on line {start[0]} "
            )
        self.diagnostics.append(Diagnostic(self.path, finding, start or (1, 1), end, source))


class Linter:
    def __init__(self, paths: Iterable[Path], model: str | None) -> None:
        if model:
            Catalog().model(model)
        self._model = model
        self.files = gather(paths)

    def check(self, path: Path) -> Checked:
        checked, folder = Checked(path), self.files[path]
        try:
            checked.text = read_text(path)
            if path.suffix == formats.TEMPLATE_SUFFIX:
                self._check_template(checked, folder)
            elif path.suffix == formats.PARTIAL_SUFFIX:
                _check_partial(checked, folder)
            else:
                self._check_foreign(checked, folder)
        except FileError as error:
            finding = Finding(code=error.code, severity="error", message=error.reason)
            checked.add(finding, (error.line, 1) if error.line else None)
        return checked

    def _findings(
        self, spec: Json, folder: PromptFolder, partials: PartialLookup, fixes: bool
    ) -> list[Finding]:
        try:
            compiled = compile_spec(Spec.parse(spec), partials)
            model = folder.catalog.model(self._model or compiled.spec.model)
            return lint(compiled, model, RuleSettings(**folder.lock.rule), fixes).findings
        except SpecError as error:
            return [_finding_of(error)]

    def _check_template(self, checked: Checked, folder: PromptFolder) -> None:
        file = checked.file = formats.read_template(checked.text)
        base = folder.lock.templates.get(checked.path.stem)
        for finding in self._findings(file.spec, folder, folder.partial, fixes=True):
            for fix in [finding.fix, *finding.other_fixes]:
                if fix and fix.partials:
                    fix.touches = _including(folder, fix.partials)
            if finding.code == WAIVABLE and base and _is_waived(base, file.spec, finding):
                finding.severity = "warning"
                finding.message += f" An admin waived this for version {base.version}."
            if at := finding.position:
                section = file.sections[at.message]
                checked.add(
                    finding, section.locate(at.line, at.column), section.locate(at.end_line, at.end_column)
                )
            else:
                checked.add(finding, (file.line_of(finding.attr), 1) if finding.attr else None)

    def _check_foreign(self, checked: Checked, folder: PromptFolder) -> None:
        """Any file that `import` reads, as it would come in."""
        from ondol.importers.reading import Upload, read_uploads

        upload = Upload(name=checked.path.name, text=checked.text)
        model = self._model or DEFAULT_MODEL
        archive, unread = read_uploads([upload], model)
        if unread or any(template.losses for template in archive.templates):
            # An import may ask how to read single braces. A check has nobody to ask.
            archive, unread = read_uploads([upload], model, braces="text")
        if unread:
            raise FileError(unread[0].problems[0])
        texts = {each.name: {at.number: at.content for at in each.versions} for each in archive.partials}
        for template in archive.templates:
            findings = [
                Finding(code="invalid_file", severity="error", message=why) for why in template.losses
            ]
            for newest in template.versions[-1:]:
                pinned = {name: texts.get(name, {}).get(number) for name, number in newest.partials.items()}
                findings += self._findings(
                    newest.spec, folder, pinned.get if pinned else folder.partial, False
                )
            for finding in findings:
                if archive.templates[1:]:
                    finding.message = f"{template.name}: {finding.message}"
                spec = template.versions[-1].spec if finding.position else {}
                checked.add(finding, *_places_by_text(checked.text, spec, finding.position))


def _is_waived(base: Base, spec: Json, finding: Finding) -> bool:
    strands_no_more = (finding.tokens or 0) <= base.waived_tokens
    return base.waived and (strands_no_more or base.digest == formats.digest(spec))


def _including(folder: PromptFolder, partials: Iterable[str]) -> list[str]:
    """The folder's templates that include one of the partials, directly or through another."""
    names = []
    for path in files_under(folder.root, [formats.TEMPLATE_SUFFIX]):
        with suppress(FileError, SpecError):  # Its own check reports that.
            spec = Spec.parse(formats.read_template(read_text(path)).spec)
            if compile_spec(spec, folder.partial, to_run=False).partials.keys() & partials:
                names.append(path.stem)
    return sorted(names)


def _check_partial(checked: Checked, folder: PromptFolder) -> None:
    section, name = formats.read_partial(checked.text), checked.path.stem
    try:
        compile_partial(name, lambda included: section.text if included == name else folder.partial(included))
    except SpecError as error:
        at = error.position
        is_own = at and at.partial == name
        finding = _finding_of(error).model_copy(update={"position": None if is_own else at})
        checked.add(finding, section.locate(at.partial_line or 1, 1) if at and is_own else None)


def _finding_of(error: SpecError) -> Finding:
    return Finding(
        code=error.code, severity="error", message=error.reason, position=error.position, attr=error.attr
    )


def _places_by_text(text: str, spec: Json, at: Position | None) -> Iterator[tuple[int, int] | None]:
    """The start and the end, where the file holds the message as it is. JSON does not."""
    content = spec["messages"][at.message].get("content") if at else None
    offset = text.find(content) if content else -1
    if at is None or offset < 0 or text[offset - 1 : offset] not in ("", "\n"):
        yield None
        return
    above = text.count("\n", 0, offset)
    yield above + at.line, at.column
    yield above + at.end_line, at.end_column


def offer_fixes(linter: Linter, checked: Checked, accepted: set[str]) -> Checked:
    """Applies one fix at most, and returns what the file's findings are then."""
    if checked.diagnostics:
        checked = linter.check(checked.path)  # The fix of an earlier file may have changed a partial.
    file = checked.file
    if file is None:
        return checked
    offers = [(fix, _kinds_in(fix, file)) for found in checked.diagnostics for fix in found.fixes]
    # How often a variable changes is a question of its own for each, which no flag answers.
    questions = [fix for fix, _ in offers if fix.is_question]
    offers = [(fix, kinds) for fix, kinds in offers if not fix.is_question]
    chosen = [(fix, kinds) for fix, kinds in offers if accepted.issuperset(kinds)][:1]
    for fix, kinds in chosen or offers:
        texts = _new_texts(fix, file, checked.path, linter.files[checked.path])
        _show(checked, fix, kinds, texts)
        if chosen or (sys.stdin.isatty() and click.confirm("Apply this fix?", err=True)):
            return _written(linter, checked, texts)
        flags = " ".join(f"--accept {kind}" for kind in kinds)
        click.echo(f"Not applied. To apply it: {flags}\n", err=True)
    if questions and (spec := _answered(checked, file.spec, questions[-1])):
        return _written(linter, checked, {checked.path: write_template(spec, like=file)})
    return checked


def _answered(checked: Checked, spec: Json, question: Fix) -> Json | None:
    """The spec with the variables declared as the user says, or None if none of them is slow."""
    click.echo(styled(f"{checked.path}: {question.title}", bold=True), err=True)
    click.echo(_HOW_OFTEN, err=True)
    if not sys.stdin.isatty():
        click.echo("Not asked. Answer in a terminal, or edit the file's `variables`.\n", err=True)
        return None
    variables, choices = spec.get("variables", {}), click.Choice(["request", "session", "rarely"])
    answers = {
        name: click.prompt(harmless(name), "request", type=choices, err=True) for name in question.asks
    }
    slow = {
        name: variables.get(name, {}) | {"changes": changes}
        for name, changes in answers.items()
        if changes != "request"
    }
    return spec | {"variables": variables | slow} if slow else None


def _written(linter: Linter, checked: Checked, texts: dict[Path, str]) -> Checked:
    for path, text in texts.items():
        write_text(path, text)
    after = linter.check(checked.path)
    left = any((each.finding.code, each.severity) == (WAIVABLE, "error") for each in after.diagnostics)
    paths = harmless(", ".join(map(str, texts)))
    click.echo(f"Changed {paths}, but the error remains.\n" if left else f"Fixed {paths}.\n", err=True)
    return after


def _new_texts(fix: Fix, file: TemplateFile, path: Path, folder: PromptFolder) -> dict[Path, str]:
    partials = {
        folder.place_for("partials", name): formats.write_partial(text) for name, text in fix.partials.items()
    }
    return partials or {path: write_template(fix.spec, like=file)}


def _kinds_in(fix: Fix, file: TemplateFile) -> list[str]:
    """A fix that moves text may declare variables too, and that needs its own consent."""
    kinds = {str(fix.kind), *(["partial"] if fix.copies else [])}
    for name, new in fix.spec.get("variables", {}).items():
        old = file.spec.get("variables", {}).get(name, {})
        if "value" in new and "value" not in old:
            kinds.add("constant")
        elif new.get("changes") != old.get("changes"):
            kinds.add("declare")
    return sorted(kinds)


def _show(checked: Checked, fix: Fix, kinds: list[str], texts: dict[Path, str]) -> None:
    click.echo(styled(f"{checked.path}: {fix.title}", bold=True), err=True)
    risks = [_COPY_RISK if kind == "partial" and fix.copies else _RISKS[kind] for kind in kinds]
    touches = [f"It touches {', '.join(fix.touches)}."] if fix.touches else []
    click.echo(harmless(" ".join(risks + touches)), err=True)
    for path, text in texts.items():
        diff = unified_diff(read_text(path).split("\n"), text.split("\n"), lineterm="")
        for line in list(diff)[2:]:
            click.echo(styled(line, fg=_COLOURS.get(line[0])), err=True)
