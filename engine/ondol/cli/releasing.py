"""`ondol promote` and `ondol rollback`. A job that is run again takes up where the first run stood."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import click
import orjson

from ondol.cli.choosing import is_file, name_and_version
from ondol.cli.remote import results
from ondol.cli.terminal import ExitCode, say
from ondol.cli.waiting import Wait
from ondol.client.errors import ApiError
from ondol.client.http import Api, route
from ondol.errors import OndolError
from ondol.jsontext import Json, present

_ENDINGS = {
    "promoted": ExitCode.DONE,
    "rolled back": ExitCode.DONE,
    "unchanged": ExitCode.DONE,
    "canary": ExitCode.DONE,
    "refused": ExitCode.FAILED,
    "declined": ExitCode.FAILED,
    "superseded": ExitCode.FAILED,
    "ended": ExitCode.FAILED,
    "requested": ExitCode.UNDECIDED,
    "running": ExitCode.UNDECIDED,
}
_COLOURS = {ExitCode.DONE: "green", ExitCode.FAILED: "red", ExitCode.UNDECIDED: "yellow"}


@dataclass(frozen=True, slots=True)
class PromoteOptions:
    version: int | None
    source: str | None
    canary: list[float] | None
    step: timedelta | None
    extra_cost: float | None
    no_guard: bool
    wait: timedelta | None
    note: str
    connection: str | None
    no_warm: bool
    force: bool

    @property
    def canary_settings(self) -> Json:
        if not self.canary:
            return {}
        # With steps and no percent, a canary that runs already stays at the step that it has reached.
        share: Json = {"steps": self.canary} if self.canary[1:] else {"percent": self.canary[0]}
        return share | self.canary_terms

    @property
    def canary_terms(self) -> Json:
        return present(
            step_minutes=None if self.step is None else self.step.total_seconds() / 60,
            extra_cost_percent=self.extra_cost,
            guard=False if self.no_guard else None,
        )


def promote(template: str, label: str, style: str, options: PromoteOptions) -> ExitCode:
    if options.canary_terms and not options.canary:
        raise OndolError("invalid", "--step, --extra-cost and --no-guard are settings of a --canary.")
    if [is_file(template), bool(options.version), bool(options.source)].count(True) != 1:
        raise OndolError("invalid", "Say which version, in one way: give its file, --version or --from.")
    with Api() as api:
        name, version = name_and_version(api, template, options.version)
        if options.source:
            version = api.call("GET", route("templates", name, "labels", options.source))["version"]
        assert version
        progress = _Progress(name, label, version, style)
        try:
            _Promotion(api, progress, version, options).run(only_forwards=is_file(template))
        except ApiError as error:
            progress.refused(error)
    return progress.end()


def roll_back(template: str, label: str, style: str, version: int | None, force: bool) -> ExitCode:
    with Api() as api:
        name, version = name_and_version(api, template, version)
        progress = _Progress(name, label, None, style)
        try:
            moved = api.call("POST", f"{progress.path}/rollback", present(version=version, force=force))
        except ApiError as error:
            if error.code == "not_served":
                progress.reach("unchanged", error.detail)
            else:
                progress.refused(error)
        else:
            now, before = moved["version"], moved["previous_version"]
            undone = f"It was on version {before}."
            if tried := moved["ended_canary"]:
                undone = f"The canary of version {tried} has ended."
            progress.reach(
                "rolled back", f"It serves version {now}. {undone}", version=now, previous_version=before
            )
    return progress.end()


class _Progress:
    """Says each state as it is reached, or else prints the last as JSON. That one gives the exit code."""

    def __init__(self, template: str, label: str, version: int | None, style: str) -> None:
        self.template, self.label = template, label
        self.path = route("templates", template, "labels", label)
        self._as_json = style == "json"
        self._outcome: Json = {"template": template, "label": label, "version": version}

    def reach(self, state: str, detail: str, **facts: object) -> None:
        self._outcome |= {"state": state.replace(" ", "_"), "detail": detail, **facts}
        self._code = _ENDINGS[state]
        self.remark(state, detail, _COLOURS[self._code])

    def remark(self, word: str, detail: str, colour: str | None = None) -> None:
        # On one line, or CI could take a line of someone's reason for one of its own commands.
        say(word, f"{self.template} {self.label}", " ".join(detail.split()), colour, err=self._as_json)

    def refused(self, error: ApiError) -> None:
        if error.status not in (400, 409):
            raise error
        self.reach("refused", error.detail.replace("`force`", "--force"), code=error.code)

    def end(self) -> ExitCode:
        if self._as_json:
            click.echo(orjson.dumps(self._outcome, option=orjson.OPT_INDENT_2))
        return self._code


class _Promotion:
    def __init__(self, api: Api, progress: _Progress, version: int, options: PromoteOptions) -> None:
        self._api, self._progress, self._options = api, progress, options
        self._version, self._wait = version, Wait(options.wait)

    def run(self, only_forwards: bool) -> None:
        progress, options = self._progress, self._options
        labels = results(self._api, route("templates", progress.template, "labels"))
        label = next((each for each in labels if each["name"] == progress.label), None)
        serves = label["version"] if label else 0
        if label and serves == self._version and options.connection in (None, label["connection"] or ""):
            progress.reach("unchanged", f"It is on version {serves} already.")
        elif only_forwards and serves > self._version:
            detail = f"It is on version {serves}, which is newer than the file's. Pull, or give --version."
            progress.reach("refused", detail, code="behind")
        else:
            # A new label has no traffic to compare with, nor any to put at risk.
            self._release(serves, options.canary_settings if label else {})

    def _release(self, serves: int, canary: Json) -> None:
        progress, options = self._progress, self._options
        body = present(
            version=self._version, connection=options.connection, force=options.force, expected=serves
        )
        try:
            path = f"{progress.path}/canary" if canary else progress.path
            answer = self._api.call("PUT", path, body | canary | {"warm": not options.no_warm})
        except ApiError as error:
            if error.code != "label_protected":
                raise
            self._ask_for_approval(body | canary)
            return
        if answer["warm"]:
            progress.remark("warm-up", answer["warm"]["detail"])
        for warning in answer["warnings"]:
            progress.remark("warning", warning["message"], "yellow")
        if canary:
            self._follow(answer)
        else:
            before = f"It was on version {serves}." if serves else "The label is new."
            progress.reach("promoted", f"It serves version {self._version}. {before}", warm=answer["warm"])

    def _ask_for_approval(self, body: Json) -> None:
        progress, request = self._progress, self._request(body)
        detail = f"It is protected, so version {self._version} waits for an admin: request {request['id']}."
        progress.reach("requested", detail, request=request)
        path = route("label-requests", request["id"])
        request = self._wait.until(
            lambda each: each["state"] != "pending", request, lambda: self._api.call("GET", path)
        )
        state, by = request["state"], request["decided_by"]
        if state == "declined":
            progress.reach(state, f"By {by}. {request['reason']}", request=request)
        elif state == "superseded":
            progress.reach(state, f"{by} changed the label first.", request=request)
        elif state == "approved" and request["canary"]:
            progress.remark(state, f"By {by}.")
            self._follow(self._canary(version=self._version))
        elif state == "approved":
            progress.reach("promoted", f"It serves version {self._version}. {by} approved.", request=request)

    def _request(self, body: Json) -> Json:
        """A new one, or that of an earlier run."""
        progress = self._progress
        wanted = progress.label, self._version, bool(self._options.canary)
        try:
            return self._api.call("POST", f"{progress.path}/requests", body | {"note": self._options.note})
        except ApiError as error:
            if error.code == "already_requested":
                for each in results(self._api, "label-requests", template=progress.template, state="pending"):
                    if (each["label"], each["version"], bool(each["canary"])) == wanted:
                        return each
            raise

    def _follow(self, canary: Json) -> None:
        progress, shown = self._progress, None

        def has_ended(now: Json) -> bool:
            nonlocal shown
            if now["state"] == "running" and now["percent"] != shown:
                shown = now["percent"]
                progress.reach(
                    "canary", f"Version {self._version} gets {shown:g}% of the renders.", canary=now
                )
            return bool(now["state"] != "running")

        if self._options.wait and 100 not in canary["steps"]:
            progress.remark("note", "With no step of 100, only a person can complete this canary.")
        canary = self._wait.until(has_ended, canary, lambda: self._canary(id=canary["id"]))
        if canary["state"] == "completed":
            progress.reach(
                "promoted", f"It serves version {self._version}. Its canary is complete.", canary=canary
            )
        elif canary["state"] == "ended":
            detail = f"{canary['ended_by']} ended the canary, so version {canary['stable_version']} stays."
            progress.reach("ended", f"{detail} {canary['reason']}", canary=canary)
        elif self._options.wait:
            detail = f"The wait is over, and the canary goes on. {self._judgement()}"
            progress.reach("running", detail, canary=canary)

    def _judgement(self) -> str:
        with suppress(OndolError):  # It may have ended just now.
            judgement = self._api.call("GET", f"{self._progress.path}/canary")["judgement"]
            return f"{judgement['summary']} {judgement['next_step']}"
        return ""

    def _canary(self, **wanted: object) -> Json:
        """The newest that fits. The list has ended ones too."""
        for each in results(self._api, f"{self._progress.path}/canaries"):
            if wanted.items() <= each.items():
                return each
        raise OndolError("not_found", "The canary is gone from the server.")
