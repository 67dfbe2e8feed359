"""The `ondol` command, run in this process."""

from pathlib import Path

from click.testing import CliRunner

from ondol.cli import main
from tests.support.library import MODEL


def ondol(*args, code=0, **options):
    result = CliRunner().invoke(main, args, catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def write(name, text, settings=""):
    """A template of one user message, which starts on line 5 plus the lines of `settings`."""
    path = Path("prompts", f"{name}.ondol")
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"---\nmodel: {MODEL}\n{settings}---\n{{% user %}}\n{text}\n")
    return path
