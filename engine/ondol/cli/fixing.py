"""`lint --fix`. A fix changes the prompt or guesses about a variable, so none is applied without consent."""

import sys
from difflib import unified_diff

import click

from ondol.cli.linting import Checked, Linter
from ondol.cli.terminal import harmless, styled
from ondol.files.formats import TemplateFile, write_template
from ondol.files.text import write_text
from ondol.rules.report import Fix

_RISKS = {
    "declare": "It is right only if the variable has few values: each new one is a cache write.",
    "constant": "Callers can no longer set the variable.",
    "move": "It changes the prompt.",
    "reference": "It changes the prompt.",
}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def offer_fixes(linter: Linter, checked: Checked, accepted: set[str]) -> Checked:
    """Applies one fix at most, and returns what the file's findings are then."""
    file = checked.file
    if file is None:
        return checked
    offers = [(fix, _kinds_in(fix, file)) for found in checked.diagnostics for fix in found.fixes]
    chosen = [(fix, kinds) for fix, kinds in offers if accepted.issuperset(kinds)][:1]
    for fix, kinds in chosen or offers:
        text = write_template(fix.spec, like=file)
        _show(checked, fix, kinds, text)
        if chosen or (sys.stdin.isatty() and click.confirm("Apply this fix?", err=True)):
            write_text(checked.path, text)
            click.echo(f"Fixed {harmless(str(checked.path))}.\n", err=True)
            return linter.check(checked.path)
        click.echo(f"Not applied. To apply it: {' '.join(f'--accept {kind}' for kind in kinds)}\n", err=True)
    return checked


def _kinds_in(fix: Fix, file: TemplateFile) -> list[str]:
    """A fix that moves text may declare variables too, and that needs its own consent."""
    kinds = {str(fix.kind)}
    for name, new in fix.spec.get("variables", {}).items():
        old = file.spec.get("variables", {}).get(name, {})
        if "value" in new and "value" not in old:
            kinds.add("constant")
        elif new.get("changes") != old.get("changes"):
            kinds.add("declare")
    return sorted(kinds)


def _show(checked: Checked, fix: Fix, kinds: list[str], text: str) -> None:
    click.echo(styled(f"{checked.path}: {fix.title}", bold=True), err=True)
    click.echo(" ".join(_RISKS[kind] for kind in kinds), err=True)
    _, _, *diff = unified_diff(checked.text.split("\n"), text.split("\n"), lineterm="")
    for line in diff:
        click.echo(styled(line, fg=_COLOURS.get(line[0])), err=True)
