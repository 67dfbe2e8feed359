"""Finds the version, and its `Release`, that a label or a version number stands for now.

What is found stays in the process's team cache (`leased`), so finding it again takes no query.
"""

import hashlib
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from django.db.models import Q

from ondol import formats
from ondol.catalog import Model
from ondol.errors import RenderError, SpecError
from ondol.release import (
    DEFAULT_LABEL,
    Bundle,
    CanaryBundle,
    LabelBundle,
    Release,
    StoredFinding,
    blocking,
    enforce,
)
from ondol.rendering import Renderer
from ondol.rules.settings import retirement_notice, unknown_notice
from ondol.spec import Spec
from ondol.split import Split
from templates_app.concurrency.caches import BoundedDict, resettable
from templates_app.concurrency.team_cache import ENTRIES_PER_TEAM
from templates_app.errors import OUTAGES, Invalid, NotFound, Unavailable
from templates_app.library import compiled_versions, labels, verdicts, versions
from templates_app.library.models import Label, Version
from templates_app.library.targets import LabelTarget, targets_of
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import leased
from templates_app.teams.models import Team
from templates_app.text import storable
from templates_app.warming.explicit_caches import holding
from templates_app.warming.models import EXPLICIT_CACHES, ttls_for


class ServedCanary(NamedTuple):
    split: Split
    served: "Served"


@dataclass(frozen=True)
class Served:
    """A version that is ready to render.

    Threads share it, and it must stay small. So read the spec as `compiled_for(version).spec`, and not as
    `version.spec`, which would load the text into it.
    """

    version: Version
    connection_id: int | None
    """The connection that the label names."""
    release: Release
    draft: Renderer | None = None
    """Renders a spec that is not saved yet, in place of `version`."""
    canary: ServedCanary | None = None
    """The other side, if this is the stable version of a label that has one."""

    @property
    def sides(self) -> list["Served"]:
        return [self, self.canary.served] if self.canary else [self]

    def side(self, draw: int | None) -> "Served":
        canary = self.canary
        return canary.served if canary and draw is not None and draw < canary.split.canary_draws else self

    @property
    def model_name(self) -> str:
        return self.release.model.name

    @property
    def renderer(self) -> Renderer:
        return self.draft or compiled_versions.renderer_for(self.version, self.release.model)

    @cached_property
    def etag(self) -> str:
        """Changes whenever the bundle does."""
        state = f"{compiled_versions.identity(self.version)}{self.release.model_dump_json()}"
        if self.canary:
            state += f"{self.canary.split.canary_draws}{self.canary.served.etag}"
        return f'"{hashlib.blake2b(state.encode(), digest_size=16).hexdigest()}"'

    def bundle(self) -> Bundle:
        spec_text, partials = compiled_versions.source_of(self.version)
        spec = orjson.loads(spec_text)
        needed = formats.format_of(
            Spec.parse(spec), compiled_versions.compiled_for(self.version).has_later_syntax
        )
        return Bundle(**dict(self.release) | {"format": needed}, spec=spec, partials=partials)

    def label_bundle(self, newest_format: int) -> Bundle:
        """For a client that reads formats up to `newest_format`."""
        if newest_format <= formats.FIRST:
            bundle = self.label_bundle(formats.NEWEST)
            return bundle.model_copy(update={"spec": formats.for_first_format(bundle.spec)})
        if not self.canary:
            return self.bundle()
        canary = CanaryBundle(split=self.canary.split, bundle=self.canary.served.bundle())
        return LabelBundle(**dict(self.bundle()), canary=canary)


_DATABASE_ERRORS = (Unavailable, *OUTAGES)
_last_served = resettable(BoundedDict[Served](ENTRIES_PER_TEAM))


def find(
    actor: Actor, name: str, label: str | None = None, number: int | None = None, model: str | None = None
) -> Served:
    """Of a label with a canary, the stable side. `choosing.py` picks a render's side."""
    actor.require(Permission.FETCH)
    if number is None:
        label = DEFAULT_LABEL if label is None else label
    elif label is not None:
        raise Invalid("label_and_version", "Give a `label` or a `version`, not both.", attr="version")
    key = ("served", name, label, number, model)

    def load() -> Served:
        return _keep_for_outage(key, _load(actor, name, label, number, model))

    try:
        return leased(actor.team.pk, key, load, topics_of=_topics)
    except _DATABASE_ERRORS:
        # A change may have emptied the team's cache, but what a label still points at may go on serving.
        earlier = _last_served.get((bytes(actor.team.key), key))
        if earlier is None or earlier.version.pk in _erased(actor.team.pk):
            raise
        if label is None or _labelled(actor.team.pk).get((name, label)) == earlier.version.pk:
            return earlier
        raise


def find_bundle(actor: Actor, name: str, **choice: Any) -> Served:
    """As `find`, but a 404 says whether the thing was removed. A client then drops its own copy too."""
    try:
        return find(actor, name, **choice)
    except NotFound as error:
        acts = Q(action__in=["template.deleted", "version.erased"])
        if "number" not in choice:
            acts |= Q(
                action="label.removed", detail__startswith=f"{storable(choice.get('label', DEFAULT_LABEL))}: "
            )
        if actor.team.audit_entries.filter(acts, target=storable(name)).exists():
            raise error.withdrawn() from None
        raise


def _topics(served: Served) -> list[str]:
    """Which changes drop it from the team cache: those to its template, and to any explicit cache."""
    has_caches = any(side.release.model.explicit_cache for side in served.sides)
    return [served.release.template, EXPLICIT_CACHES] if has_caches else [served.release.template]


def _keep_for_outage(key: Hashable, served: Served) -> Served:
    """Keeps all that `find` falls back on. The copy has no explicit cache or canary: they may end."""
    release = served.release
    _labelled(served.version.template.team_id)
    _erased(served.version.template.team_id)
    kept = replace(served, release=Release(**dict(release) | {"caches": {}})) if release.caches else served
    _last_served.put((release.team_key, key), replace(kept, canary=None) if kept.canary else kept)
    return served


def _labelled(team_id: int) -> dict[tuple[str, str], int]:
    """The stable versions' ids, by template and label."""

    def load() -> dict[tuple[str, str], int]:
        rows = Label.objects.filter(template__team=team_id).values_list("template__name", "name", "version")
        return {(template, label): version_id for template, label, version_id in rows}

    return leased(team_id, "labels", load, eager=True)


def _erased(team_id: int) -> set[int]:
    """Version ids. Each process loads them after any change, and then drops what it compiled of them."""

    def load() -> set[int]:
        rows = Version.objects.filter(template__team=team_id, erased_at__isnull=False)
        if ids := set(rows.values_list("pk", flat=True)):
            compiled_versions.forget(ids)
        return ids

    return leased(team_id, "erased", load, eager=True)


def _load(actor: Actor, name: str, label: str | None, number: int | None, model_name: str | None) -> Served:
    if label is None:
        targets = [LabelTarget(versions.get_version(actor, name, number or 0, Permission.FETCH))]
    else:
        targets = targets_of(labels.get_label(actor, name, label, Permission.FETCH))
    stable = _served(actor, name, label, targets[0], model_name)
    for target in targets[1:]:
        # A caller's `model` may be one that only the stable version renders on.
        with suppress(RenderError, SpecError):
            canary = _served(actor, name, label, target, model_name)
            enforce(canary.release.errors)
            trial = f"{name} {label} {target.version.number}"
            split = Split.between(stable.renderer, canary.renderer, target.share, trial)
            return replace(stable, canary=ServedCanary(split, canary))
    return stable


def _served(
    actor: Actor, name: str, label: str | None, target: LabelTarget, model_name: str | None
) -> Served:
    version = target.version
    # The actor's own copy may be older than the revision that this is cached under.
    team = version.template.team = leased(actor.team.pk, "team", lambda: Team.objects.get(pk=actor.team.pk))
    model = team.catalog.model(version.model if model_name is None else model_name)

    findings = stored = verdicts.verdict_of(version).findings
    prefix_tokens = version.prefix_tokens
    if model.name != version.model:
        findings, prefix_tokens = verdicts.retargeted(version, model)
    release = Release(
        template=name,
        version=version.number,
        label=label,
        model=model,
        team_key=bytes(team.key),
        errors=blocking(findings, waived=version.waived_at is not None),
        warnings=_warnings(model, findings, stored),
        prefix_tokens=prefix_tokens,
        ttls=ttls_for(version, model.name),
        caches=holding.named_caches(target, model),
    )
    return Served(version, target.connection_id, release)


def _warnings(
    model: Model, findings: list[StoredFinding], shown_at_save: list[StoredFinding]
) -> list[dict[str, str]]:
    """The warnings for every render's answer. Those that the author saw at save are left out.

    What remains comes from a caller's choice of another model, or from news about the model.
    """
    messages = {f.code: f.message for f in findings if f.severity == "warning" and f not in shown_at_save}
    if not model.known:
        messages["unknown_model"] = unknown_notice(model)
    if notice := retirement_notice(model):
        messages["retiring_model"] = notice
    return [{"code": code, "message": message} for code, message in messages.items()]
