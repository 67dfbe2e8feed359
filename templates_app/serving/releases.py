"""What a label or a version number stands for now. While the lease holds, finding it takes no query."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import orjson

from ondol.catalog import Model
from ondol.release import DEFAULT_LABEL, Bundle, Release, Ruling, blocking
from ondol.rendering import Renderer
from ondol.spec import split_model
from templates_app.errors import Invalid
from templates_app.library import labels, plans, verdicts, versions
from templates_app.library.models import Version
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import leased
from templates_app.teams.models import Team
from templates_app.warming import caches, policy


@dataclass(frozen=True)
class Served:
    """Shared by threads and kept small: read the spec as `plan_for(version).spec`, not `version.spec`."""

    version: Version
    connection_id: int | None
    """The connection that the label names."""
    release: Release

    @property
    def model_name(self) -> str:
        return self.release.model.name

    @property
    def renderer(self) -> Renderer:
        return plans.renderer_for(self.version, self.release.model)

    @cached_property
    def etag(self) -> str:
        """Changes whenever the bundle does."""
        state = f"{plans.identity(self.version)}{self.release.model_dump_json()}"
        return f'"{hashlib.blake2b(state.encode(), digest_size=16).hexdigest()}"'

    def bundle(self) -> Bundle:
        spec_text, partials = plans.source_of(self.version)
        return Bundle(**dict(self.release), spec=orjson.loads(spec_text), partials=partials)


def find(
    actor: Actor, name: str, label: str | None = None, number: int | None = None, model: str | None = None
) -> Served:
    actor.require(Permission.FETCH)
    if number is None:
        label = DEFAULT_LABEL if label is None else label
    elif label is not None:
        raise Invalid("label_and_version", "Give a `label` or a `version`, not both.", attr="version")
    key = ("served", name, label, number, model)
    return leased(actor.team.pk, key, lambda: _load(actor, name, label, number, model))


def _load(actor: Actor, name: str, label: str | None, number: int | None, model_name: str | None) -> Served:
    if label is None:
        version, connection_id = versions.get_version(actor, name, number or 0, Permission.FETCH), None
    else:
        found = labels.get_label(actor, name, label, Permission.FETCH)
        version, connection_id = found.version, found.connection_id
    # The actor's own copy may be older than the revision that this is remembered under.
    team = version.template.team = leased(actor.team.pk, "team", lambda: Team.objects.get(pk=actor.team.pk))
    model = team.catalog.model(version.model if model_name is None else model_name)

    findings = stored = verdicts.verdict_of(version).findings
    prefix_tokens = version.prefix_tokens
    if model.name != version.model:
        findings, prefix_tokens = verdicts.retargeted(version, model)
    if model.dialect != split_model(version.model)[0]:
        connection_id = None
    release = Release(
        template=name,
        version=version.number,
        label=label,
        model=model,
        team_key=bytes(team.key),
        errors=blocking(findings, waived=version.waived_at is not None),
        warnings=_warnings(model, findings, stored),
        prefix_tokens=prefix_tokens,
        ttls=policy.ttls_for(version, model.name),
        caches=caches.named_caches(version, model, connection_id),
    )
    return Served(version, connection_id, release)


def _warnings(model: Model, findings: list[Ruling], shown_at_save: list[Ruling]) -> list[dict[str, str]]:
    """Authors saw the version's own warnings when they saved it. Callers get those that they bring about."""
    messages = {f.code: f.message for f in findings if f.severity == "warning" and f not in shown_at_save}
    if not model.known:
        messages["unknown_model"] = (
            f"`{model.name}` is not in the catalog, so it gets its dialect's safe behaviour. "
            "An admin can say which model it behaves like."
        )
    return [{"code": code, "message": message} for code, message in messages.items()]
