"""Render, call the provider and record the usage. Callers' values and the model's output are never kept."""

import logging
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django import db
from django.utils import timezone

from ondol.dialects.events import shows_prompt_was_read
from ondol.errors import UsageError
from ondol.jsontext import Json, present
from ondol.render_id import RenderFacts
from ondol.tool_selection import with_tools
from templates_app import calling
from templates_app.calling import CallResult, RenderedRequest
from templates_app.connections.models import Connection
from templates_app.connections.provider import ProviderError, StreamEvent
from templates_app.errors import Conflict
from templates_app.library.targets import connection_for
from templates_app.serving.choosing import choose, target_continued
from templates_app.serving.models import OpenRun
from templates_app.serving.releases import Served
from templates_app.serving.running import capacity, journal
from templates_app.serving.running.errors import provider_errors_passed_on
from templates_app.serving.running.gate import Gate, shared_prefixes
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import refuse_if_database_hangs
from templates_app.usage import renders
from templates_app.usage.intake import ingest
from templates_app.usage.intake.calls import Call
from templates_app.usage.models import Outcome, Purpose
from templates_app.warming.explicit_caches import for_runs

TIMEOUT_S = 600
# Most providers send usage last. Reading on is paid for, so a long answer is still cut off.
READ_ON_AFTER_HANG_UP_S = 30.0

logger = logging.getLogger(__name__)


def run(
    actor: Actor,
    name: str,
    variables: Mapping[str, Any],
    label: str | None = None,
    version: int | None = None,
    model: str | None = None,
    connection: str | None = None,
    continues: str | None = None,
    tools: list[str | Json] | None = None,
    sticky_key: str | int | None = None,
    draw: int | None = None,
) -> "Run":
    """Rendered and ready to send. `connection` is a name, in place of the label's."""
    actor.require(Permission.RUN)
    refuse_if_database_hangs(actor.team.pk)
    served, previous, draw = choose(
        actor, name, variables, label, version, model, continues, sticky_key, draw
    )
    chosen = connection_for(target_continued(served, previous), connection, served.model_name)
    return Run(served, chosen, variables, previous, tools=tools, draw=draw)


class Run:
    """One call for a caller: it takes a slot, waits at the gate, is sent, and is recorded under `purpose`.

    `answer` and `stream` raise `NotAnswered` if it gets no slot, or the provider fails.
    """

    def __init__(
        self,
        served: Served,
        connection: Connection,
        variables: Mapping[str, Any],
        previous: RenderFacts | None = None,
        purpose: Purpose = Purpose.LIVE,
        tools: list[str | Json] | None = None,
        draw: int | None = None,
    ) -> None:
        if not connection.allow_run:
            detail = f"`run` is off for the connection `{connection}`. An admin can allow it there."
            raise Conflict("run_not_allowed", detail, attr="connection")
        self.served, self.variables, self.purpose = served, variables, purpose
        renderer = served.renderer
        if tools is not None:
            renderer = with_tools(renderer, tools, served.release.team_key)
        if renderer.dialect.system_first and all(each.role == "system" for each in renderer.outline):
            detail = "This template is only a system prompt, for a framework. To run it, add a user message."
            raise Conflict("no_user_message", detail)
        rendered = served.release.rendered(renderer, variables, previous)
        self.request = RenderedRequest(served.version, renderer, rendered, connection)
        self.facts = served.release.describe(rendered, previous, draw)
        del self.facts["path"], self.facts["request"]
        # A report with a render id counts as a request, which only a live call is.
        self._render_id = self.facts["render_id"] if purpose == Purpose.LIVE else None
        self._result = CallResult(self.request)
        self.latency_ms: int | None = None
        self.usage_event: Call | None = None
        self.recorded = False

    def answer(self) -> Json:
        """The render's facts, and the provider's `response`."""
        with self._sent(stream=False) as gate:
            gate.open()
            self._record()
        return self.facts | {"response": self._result.response, "recorded": self.recorded}

    def stream(self) -> Generator[StreamEvent, None, None]:
        """Returns once the provider has accepted the call. Close it, or drop it, to hang up."""
        events = self._events()
        next(events)
        return events

    def elapsed_ms(self) -> int:
        """Since the call went to the provider."""
        return round((time.monotonic() - self._started) * 1000)

    def _events(self) -> Generator[StreamEvent, None, None]:
        def opening_the_gate(event: StreamEvent) -> StreamEvent:
            if event.data is not None and shows_prompt_was_read(event.data):
                gate.open()
            return event

        with self._sent(stream=True) as gate, closing(self._result):
            # Unlike a generator, a `map` outlives the close of whoever reads from it.
            events = map(opening_the_gate, self._result.events())
            try:
                yield StreamEvent(
                    None
                )  # For `stream`: only a generator that has started is sure to clean up.
                yield from events
            except GeneratorExit:
                deadline = time.monotonic() + READ_ON_AFTER_HANG_UP_S
                with suppress(ProviderError):
                    while next(events, None) and time.monotonic() < deadline:
                        pass
            finally:
                self._record()

    @contextmanager
    def _sent(self, stream: bool) -> Iterator[Gate]:
        request, release = self.request, self.served.release
        with capacity.slot(request.team.pk), provider_errors_passed_on():
            # Explicit caches are kept for saved versions only.
            named = None if self.served.draft else for_runs.naming_a_cache(request, release, self.variables)
            shared = [] if named else shared_prefixes(request, self.variables, release.prefix_tokens)
            with Gate(request.connection, shared) as gate:
                self._at, self._started = timezone.now(), time.monotonic()
                with journal.noted(self._open_run(), self._report_so_far):
                    send = partial(calling.send, request, stream=stream, timeout_s=TIMEOUT_S)
                    try:
                        self._result = for_runs.send_named(send, request, named) if named else send()
                    except ProviderError as error:
                        if error.maybe_billed:
                            self._record()
                        raise
                    yield gate

    def _record(self) -> None:
        version, release = self.served.version, self.served.release
        self.latency_ms = self.elapsed_ms()
        if self._render_id:
            renders.count(version.pk)
        try:
            try:
                event = self._result.usage_event(self.purpose, self._at, self.latency_ms, self._render_id)
            except UsageError as error:
                logger.warning("A run of %s gave no usage to record: %s", release.template, error.code)
                ingest.record_lost_run(version, release.model.name, release.label, self._at, self.purpose)
                return
            self.usage_event = event
            if self.served.draft:  # Its text is not the version's, so a miss says nothing about that version.
                event = replace(event, outcome=Outcome.UNCLASSIFIED)
            ingest.record_call(version, event)
            self.recorded = True
        except db.Error:
            # The answer is paid for, so the caller still gets it.
            logger.exception("The usage of a run of %s could not be stored.", release.template)

    def _open_run(self) -> OpenRun:
        return OpenRun(
            version_id=self.served.version.pk,
            model=self.served.model_name,
            label=self.served.release.label or "",
            purpose=self.purpose,
            at=self._at,
        )

    def _report_so_far(self) -> Json | None:
        """What the journal records if this process ends first. Without it, the run counts as lost."""
        if self._render_id:
            with suppress(UsageError):
                reply, _ = self.request.renderer.dialect.read(self._result.answer_so_far())
                names = present(id=reply.id, served_model=reply.served_model, tier=reply.tier)
                return names | {
                    "render_id": self._render_id,
                    "usage": reply.usage,
                    "at": self._at.isoformat(),
                }
        return None
