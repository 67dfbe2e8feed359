"""`ondol test`: has the server compare a template's answers with those of the version in production."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import click
import orjson
from pydantic import ValidationError

from ondol.cli.remote import check_name
from ondol.cli.terminal import ExitCode, counted, harmless, say
from ondol.cli.waiting import Wait
from ondol.client.errors import ApiError
from ondol.client.http import Api, route
from ondol.compiler import CompiledSpec, compile_spec
from ondol.errors import OndolError
from ondol.evaluation.cases import CASES_SUFFIXES, Check, cases_path
from ondol.evaluation.columns import columns_of
from ondol.evaluation.outputs import Output
from ondol.evaluation.reading import read_cases
from ondol.files.folder import PromptFolder, files_under
from ondol.files.formats import TEMPLATE_SUFFIX, read_template
from ondol.files.text import FileError, read_text
from ondol.jsontext import Json, present
from ondol.release import DEFAULT_LABEL
from ondol.spec import Spec
from ondol.validation import first_problem

# A restart of the server or its worker is waited out. A provider's call may take 600 s.
STALLED = timedelta(minutes=15)
CASES_SHOWN = 10
_SHOWN_CHARACTERS = 200
_SHORT_NAMES = {"field": "json_field", "tool": "calls_tool"}


@dataclass(frozen=True, slots=True)
class ComparisonOptions:
    against: str | None
    version: int | None
    model: str | None
    connection: str | None
    cases: Path | None
    checks: tuple[str, ...]
    judge_model: str | None
    cap: float | None
    limit: int | None
    unchanged: bool
    strict: bool
    dry_run: bool
    style: str


@dataclass(frozen=True, slots=True)
class _Target:
    name: str
    file: Path | None = None
    cases_file: Path | None = None
    is_named: bool = True
    """False for one that was found in a folder."""


def compare_all(subjects: tuple[str, ...], options: ComparisonOptions) -> int:
    checks = [parse_check(text).model_dump(exclude_defaults=True) for text in options.checks]
    targets = [target for subject in subjects for target in _targets(subject, options.cases)]
    if len(targets) > 1 and (options.cases or options.version):
        raise OndolError("invalid", "--cases and --version are for one template at a time.")
    with Api() as api:
        tests = [_Test(api, target, checks, options) for target in targets]
        codes = [test.run() for test in tests]
    if options.style == "json":
        click.echo(orjson.dumps([test.report for test in tests], option=orjson.OPT_INDENT_2))
    return ExitCode.FAILED if ExitCode.FAILED in codes else max(codes)


def parse_check(text: str) -> Check:
    """From `equals`, `contains=refund`, `field:topic=pets`, `schema`, `tool=search` or `judge=A rubric`."""
    head, has_value, value = text.partition("=")
    kind, _, field = head.partition(":")
    fields = {"type": _SHORT_NAMES.get(kind, kind), "field": field or None}
    try:
        return Check.model_validate(
            fields | {"rubric" if kind == "judge" else "value": value if has_value else None}
        )
    except ValidationError as error:
        raise OndolError("invalid", f"--check {head}: {first_problem(error)[1]}") from None


def _targets(subject: str, cases: Path | None) -> Iterator[_Target]:
    path = Path(subject)
    if path.is_dir():
        files = [(file, _cases_beside(file)) for file in files_under(path, [TEMPLATE_SUFFIX])]
        if not any(beside for _, beside in files):
            raise OndolError("no_cases", f"No template in {path} has a NAME{CASES_SUFFIXES[0]} beside it.")
        yield from (_Target(check_name(file.stem), file, beside, False) for file, beside in files if beside)
    elif path.suffix == TEMPLATE_SUFFIX or path.exists():
        if path.suffix != TEMPLATE_SUFFIX:
            raise FileError(f"{path} is no {TEMPLATE_SUFFIX} file. A file of cases goes after --cases.")
        yield _Target(check_name(path.stem), path, cases or _cases_beside(path))
    else:
        yield _Target(check_name(subject), cases_file=cases)


def _cases_beside(file: Path) -> Path | None:
    found = [path for suffix in CASES_SUFFIXES if (path := cases_path(file, suffix)).is_file()]
    if len(found) > 1:
        raise FileError(f"{file} has both {found[0].name} and {found[1].name} beside it. Keep one.")
    return found[0] if found else None


def exit_code(run: Json, strict: bool) -> ExitCode:
    """A few cases prove little, but they pass if none of them got worse, as any small test suite would."""
    summary = run["summary"]
    code, lost = summary["verdict"]["code"], summary["agreeing"]["lost"] + summary["passing"]["lost"]
    if code == "worse" or (strict and lost):
        return ExitCode.FAILED
    is_clean = not (lost or summary["errors"])
    is_good = code in ("as_good", "better") or (code == "too_few" and is_clean)
    return (
        ExitCode.DONE
        if run["state"] == "done" and is_good and (is_clean or not strict)
        else ExitCode.UNDECIDED
    )


class _Test:
    def __init__(self, api: Api, target: _Target, checks: list[Json], options: ComparisonOptions) -> None:
        self.report: Json = {"template": target.name}
        self._api, self._target, self._checks, self._options = api, target, checks, options

    def run(self) -> ExitCode:
        options = self._options
        try:
            old = self._old()
        except ApiError as error:
            if error.status != 404 or self._target.is_named:
                raise
            return self._skip("It is not on the server yet, so there is nothing to compare it with.")
        choice = self._choice(old)
        estimate = self.report["estimate"] = self._call("POST", "test-runs", "estimate", body=choice)
        if estimate["same"] and not (self._target.is_named or options.unchanged):
            return self._skip("It has not changed. --unchanged tests it anyway.")
        cost = "an unknown cost" if estimate["cost_usd"] is None else f"about {_usd(estimate['cost_usd'])}"
        sizes = f"{counted(estimate['cases'], 'case')}, {counted(estimate['calls'], 'call')}, {cost}"
        cap = _usd(options.cap or estimate["cap_usd"])
        plan = f"{estimate['new']} against {estimate['old']}: {sizes}, capped at {cap}"
        self._say("would test" if options.dry_run else "testing", plan)
        for note in estimate["notes"]:
            self._say("note", note, "yellow")
        if options.dry_run:
            return ExitCode.DONE
        run = self.report["run"] = self._wait_for(self._call("POST", "test-runs", body=choice))
        results = self._call("GET", "test-runs", run["id"], "results", query={"limit": CASES_SHOWN})[
            "results"
        ]
        self.report["differences"] = [each for each in results if each["outcome"] not in ("both", "waiting")]
        code = self.report["exit_code"] = exit_code(run, options.strict)
        self._print(run, code)
        return code

    def _call(
        self, method: str, *parts: str | int, body: Json | None = None, query: Json | None = None
    ) -> Json:
        path = route("templates", self._target.name, *parts)
        return self._api.call(method, path, body, query=query, timeout_s=120)

    def _old(self) -> Json:
        labels, against = self._call("GET", "labels")["results"], self._options.against
        if against is None:
            return {"label": DEFAULT_LABEL} if any(each["name"] == DEFAULT_LABEL for each in labels) else {}
        return {"version": int(against)} if against.isascii() and against.isdecimal() else {"label": against}

    def _choice(self, old: Json) -> Json:
        target, options = self._target, self._options
        new = present(version=options.version, model=options.model, connection=options.connection)
        choice = {"old": old, "new": new, "checks": self._checks, "judge": present(model=options.judge_model)}
        if target.file and not options.version:
            compiled = self._compiled_file(target.file)
            new |= {"spec": compiled.spec.to_json(), "partials": compiled.partials, "name": "the file"}
        if target.cases_file:
            if "spec" not in new:
                compiled = self._compiled_version()
            try:
                file = read_cases(read_text(target.cases_file), columns_of([compiled]))
            except FileError as error:
                raise FileError(f"{target.cases_file}: {error.detail}") from None
            for note in file.notes:
                self._say("note", note, "yellow")
            cases = [case.model_dump(exclude_defaults=True) for case in file.cases]
            choice |= {"cases": cases, "source": target.cases_file.name}
        return choice | present(cap_usd=options.cap, limit=options.limit)

    def _compiled_file(self, file: Path) -> CompiledSpec:
        folder = PromptFolder.holding(file)

        def partial_text(name: str) -> str | None:
            return self._saved_partial(name) if (text := folder.partial(name)) is None else text

        try:
            return compile_spec(Spec.parse(read_template(read_text(file)).spec), partial_text)
        except OndolError as error:
            raise FileError(f"{file}: {error.detail}") from None

    def _saved_partial(self, name: str) -> str | None:
        try:
            number = self._api.call("GET", route("partials", name))["latest_version"]
            return str(self._api.call("GET", route("partials", name, "versions", number))["content"])
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _compiled_version(self) -> CompiledSpec:
        number = self._options.version or self._call("GET")["latest_version"]
        bundle = self._call("GET", "bundle", query={"version": number})
        return compile_spec(Spec.parse(bundle["spec"]), bundle["partials"].get)

    def _wait_for(self, run: Json) -> Json:
        is_quiet = self._options.style == "json" or not sys.stderr.isatty()
        ask = partial(self._call, "GET", "test-runs", run["id"])
        with (
            self._cancelled_on_exit(run["id"]),
            click.progressbar(length=run["summary"]["cases"], file=sys.stderr, hidden=is_quiet) as bar,
        ):
            while run["state"] == "running":
                before, run = run, Wait(STALLED).until(partial(_has_moved, run), run, ask)
                if not _has_moved(before, run):
                    raise OndolError(
                        "stalled",
                        f"No case was done in {STALLED.seconds // 60} minutes. Is a worker running?",
                    )
                bar.update(before["summary"]["waiting"] - run["summary"]["waiting"])
        return run

    @contextmanager
    def _cancelled_on_exit(self, run_id: int) -> Iterator[None]:
        """Ctrl-C stops the spending too, and so does the SIGTERM with which CI ends a job."""
        usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            yield
        except BaseException:
            with suppress(OndolError):
                self._call("POST", "test-runs", run_id, "cancel")
            raise
        finally:
            signal.signal(signal.SIGTERM, usual)

    def _print(self, run: Json, code: ExitCode) -> None:
        summary, verdict = run["summary"], run["summary"]["verdict"]
        for result in self.report["differences"]:
            self._say(
                result["outcome"], result["case"]["name"], "red" if result["outcome"] == "lost" else None
            )
            self._print_lines(_lines_of(result))
        if run["state"] != "done":
            left = counted(summary["waiting"], "case")
            why = (
                "The next call could pass the cap. Raise --cap."
                if run["state"] == "capped"
                else run["reason"]
            )
            self._say(run["state"], f"It stopped with {left} left. {why}", "yellow")
        word, colour = {0: ("passed", "green"), 1: ("failed", "red"), 3: ("unsure", "yellow")}[code]
        self._say(word, f"{verdict['title']}. {verdict['figures']}.", colour)
        cost = (
            "unknown"
            if run["cost_usd"] is None
            else "at least " * run["cost_at_least"] + _usd(run["cost_usd"])
        )
        judged = f" Model-judged, by {summary['judge']}." if summary["judge"] else ""
        self._print_lines([verdict["advice"] + judged, f"Cost: {cost}. {self._api.server.url}{run['page']}"])

    def _skip(self, reason: str) -> ExitCode:
        self.report["skipped"] = reason
        self._say("skipped", reason)
        return ExitCode.DONE

    def _say(self, state: str, detail: str, colour: str | None = None) -> None:
        if self._options.style == "text":
            say(state, self._target.name, detail, colour)

    def _print_lines(self, lines: list[str]) -> None:
        for line in lines if self._options.style == "text" else ():
            click.echo(f"{'':12}{harmless(line)}")


def _has_moved(before: Json, now: Json) -> bool:
    return bool(now["state"] != "running" or now["summary"]["waiting"] != before["summary"]["waiting"])


def _lines_of(result: Json) -> list[str]:
    """Each on one line and behind a word of ours, so that CI takes no answer for one of its commands."""
    lines = [f"why: {result['detail']}"] if result["detail"] else []
    answers = {each["side"]: each for each in result["answers"]}
    said = {side: Output(each["text"], each["tool_calls"]).shown for side, each in answers.items()}
    for side in ("old", "repeat", "new"):
        if side not in said or (side == "repeat" and said[side] == said["old"]):
            continue
        lines.append(f"{side}: {said[side]}")
        lines += [f"  why: {check['reason']}" for check in answers[side]["checks"] if not check["passed"]]
    return [
        line[:2] + " ".join(line[2:].split())[:_SHOWN_CHARACTERS].replace("##[", "## [") for line in lines
    ]


def _usd(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == round(amount, 2) else f"${amount:.4f}"
