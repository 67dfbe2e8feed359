"""A case and its answers, as a page shows them and as a spreadsheet's row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from frontend.diffs import Words, word_diff
from frontend.file_previews import without_files
from ondol.evaluation.cases import Case
from ondol.evaluation.outputs import Output, as_text
from templates_app.evaluation.models import CaseAnswer, CaseResult
from templates_app.evaluation.reports import RunSummary

# Excel holds no more in a cell.
LONGEST_TEXT = 32_000
_ROLES = (CaseAnswer.Role.OLD, CaseAnswer.Role.NEW, CaseAnswer.Role.REPEAT)
_ANSWER_COLUMNS = ("answer", "passed", "reasons", "cost_usd", "latency_ms")
COLUMNS = ["case", "outcome", "variables", "expected", "detail"]
COLUMNS += [f"{role}_{column}" for role in _ROLES for column in _ANSWER_COLUMNS]

# For a case with something expected, for one that goes by agreement, and the tone.
_OUTCOMES = {
    "lost": ("Now fails", "Differs", "danger"),
    "neither": ("Both fail", "Differs on every try", "warning"),
    "gained": ("Now passes", "Agrees", "success"),
    "both": ("Both pass", "Agrees", "success"),
    "error": ("No result", "No result", "warning"),
    "waiting": ("Not done", "Not done", "info"),
}


class ShownAnswer(NamedTuple):
    title: str
    answer: CaseAnswer
    words: Words
    tone: str


class ShownResult(NamedTuple):
    result: CaseResult
    badge: str
    tone: str
    answers: list[ShownAnswer]


def values_of(case: Case) -> list[tuple[str, str]]:
    return [(name, as_text(without_files(value, []))) for name, value in case.variables.items()]


def shown_result(result: CaseResult, summary: RunSummary) -> ShownResult:
    *badges, tone = _OUTCOMES[result.outcome_name]
    answers = {each.role: each for each in result.answers.all()}
    texts = {role: _laid_out(answer.output)[:LONGEST_TEXT] for role, answer in answers.items()}
    old = texts.get(CaseAnswer.Role.OLD, "")
    words = {role: word_diff(old, text)[1] for role, text in texts.items()}
    words[CaseAnswer.Role.OLD] = word_diff(old, texts.get(CaseAnswer.Role.NEW, old))[0]
    titles = summary.old.name, summary.new.name, f"{summary.old.name}, asked again"
    shown = [
        ShownAnswer(title, answer, words[role], {None: "", True: "success", False: "danger"}[answer.passed])
        for role, title in zip(_ROLES, titles, strict=True)
        if (answer := answers.get(role)) and not (role == CaseAnswer.Role.REPEAT and texts[role] == old)
    ]
    return ShownResult(result, badges[result.by_agreement], tone, shown)


def _laid_out(output: Output) -> str:
    """JSON with a field on each line, in one order, so that only what differs is marked."""
    if isinstance(data := output.data, dict | list) and not output.tool_calls:
        return orjson.dumps(data, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS).decode()
    return output.shown.strip()


def row_of(result: CaseResult) -> list[object]:
    cells = _cells(result)
    return [cell[:LONGEST_TEXT] if isinstance(cell, str) else cell for cell in cells]


def _cells(result: CaseResult) -> Iterator[Any]:
    case, answers = result.case.case, {each.role: each for each in result.answers.all()}
    yield from (case.name, result.outcome_name, as_text(without_files(case.variables, [])))
    yield from (None if case.expected is None else as_text(case.expected), result.detail)
    for answer in map(answers.get, _ROLES):
        if answer is None:
            yield from [None] * len(_ANSWER_COLUMNS)
            continue
        reasons = (
            f"Model-judged: {e.reason}" if e.type == "judge" else e.reason for e in answer.checked if e.reason
        )
        yield from (answer.output.shown, answer.passed, " ".join(reasons), answer.cost_usd, answer.latency_ms)
