"""From what a person chose to the sides of a test run, and from a side to what can be sent."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Self

import orjson
from pydantic import Field, model_validator

from ondol.compiler import CompiledSpec, compile_spec
from ondol.evaluation.cases import Strict
from ondol.evaluation.judge import judge_spec
from ondol.jsontext import Json
from ondol.release import DEFAULT_LABEL, Release, blocking, enforce
from ondol.rendering import Renderer
from ondol.rules.refusals import refusals
from ondol.spec import Spec, split_model
from templates_app.connections.models import Connection
from templates_app.errors import Conflict
from templates_app.evaluation.models import Side
from templates_app.library import verdicts
from templates_app.library.compiled_versions import compiled_for, renderer_for
from templates_app.library.drafts import lint_spec
from templates_app.library.labels import get_label
from templates_app.library.models import MAX_NUMBER, Partial, PartialVersion, Template
from templates_app.library.targets import LabelTarget, connection_for, version_target
from templates_app.library.versions import get_version
from templates_app.serving.releases import Served
from templates_app.teams.access import Actor
from templates_app.text import clean_line


class ModelChoice(Strict):
    model: str | None = Field(
        None, description="In place of the version's own, or for a judge the old one's."
    )
    connection: str | None = Field(
        None, description="A name. By default the label's, or the team's only one."
    )


class SideChoice(ModelChoice):
    label: str | None = None
    version: int | None = Field(None, ge=1, le=MAX_NUMBER)
    spec: Json | None = Field(None, description="A draft, which is stored with the run and as no version.")
    partials: dict[str, str] = Field({}, description="For a draft: texts in place of the team's partials.")
    name: str | None = Field(None, max_length=60, description="What the verdict calls a draft.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(each is not None for each in (self.label, self.version, self.spec)) > 1:
            raise ValueError("give a `label`, a `version` or a `spec`, and only one of them")
        if self.partials and self.spec is None:
            raise ValueError("only a `spec` takes `partials`")
        return self


def choose_sides(actor: Actor, template: Template, old: SideChoice, new: SideChoice) -> tuple[Side, Side]:
    """Not yet stored. By default the newest version is tested against what is in production."""
    newest = template.newest_kept()
    if not newest:
        raise Conflict("no_version", "Save a first version, on which a test run's cost can be booked.")
    new_side, new_target = _side(actor, template, Side.Role.NEW, new, newest)
    if (old.label, old.version, old.spec) == (None, None, None):
        is_as_saved = not new_side.is_draft and new_side.model == new_side.version.model
        old = old.model_copy(update=usual_old(template, new_side.version.number, is_as_saved))
    old_side, old_target = _side(actor, template, Side.Role.OLD, old, newest)
    old_side.connection = _connection(old_target, old, old_side.model)
    new_side.connection = _connection(new_target, new, new_side.model, like=old_side)
    if old_side.model != new_side.model:
        for side in (old_side, new_side):
            side.name += f" on {split_model(side.model)[1]}"
    if old_side.name == new_side.name:
        for side in (old_side, new_side):
            side.name = f"the {side.role} {side.name.removeprefix('the ')}"
    return old_side, new_side


def usual_old(template: Template, new: int, is_as_saved: bool) -> Json:
    """Production, unless that is the very thing to be tested. Else the version that `new` changes."""
    live = template.labels.filter(name=DEFAULT_LABEL)
    if (live.exclude(version__number=new) if is_as_saved else live).exists():
        return {"label": DEFAULT_LABEL}
    return {"version": (is_as_saved and template.newest_kept(max(new - 1, 0))) or new}


def _side(
    actor: Actor, template: Template, role: Side.Role, choice: SideChoice, newest: int
) -> tuple[Side, LabelTarget]:
    if choice.label is None:
        target = version_target(get_version(actor, template.name, choice.version or newest))
    else:
        label = get_label(actor, template.name, choice.label)
        target = LabelTarget(label.version, label.connection_id)
    version = target.version
    version.template = template
    side = Side(role=role, name=f"v{version.number}", version=version, label=choice.label or "")
    if choice.spec is None:
        compiled, model = compiled_for(version), actor.team.catalog.model(choice.model or version.model)
        findings, side.prefix_tokens = verdicts.verdict_of(version).findings, version.prefix_tokens
        if model.name != version.model:
            findings, side.prefix_tokens = verdicts.retargeted(version, model)
        side.model = model.name
    else:
        pins = [
            PartialVersion(partial=Partial(name=name), content=text) for name, text in choice.partials.items()
        ]
        spec = choice.spec | {"model": choice.model} if choice.model else choice.spec
        draft = lint_spec(actor, spec, pins, fixes=False)
        compiled, findings = draft.compiled, verdicts.stored_findings(draft.report.findings)
        side.model, side.prefix_tokens = compiled.spec.model, draft.report.layout.prefix_tokens
        if digest_of(compiled) != digest_of(compiled_for(version)):
            side.is_draft, side.name = True, clean_line(choice.name or "the draft", "name", 60)
            side.spec_text = orjson.dumps(compiled.spec.to_json()).decode()
            side.partials_text = orjson.dumps(compiled.partials).decode()
    # The text that breaks the rule is just what a fix has to be compared with.
    enforce(blocking(findings, waived=True))
    side.digest = digest_of(compiled)
    return side, target


def judge_side(old: Side, choice: ModelChoice) -> Side:
    model = old.version.template.team.catalog.model(choice.model or old.model)
    takes_schema = not refusals(Spec.parse(judge_spec(model.name)), model)
    return Side(
        role=Side.Role.JUDGE,
        name="the judge",
        version=old.version,
        model=model.name,
        connection=_connection(LabelTarget(old.version), choice, model.name, like=old),
        spec_text=orjson.dumps(judge_spec(model.name, takes_schema)).decode(),
    )


def _connection(target: LabelTarget, choice: ModelChoice, model: str, like: Side | None = None) -> Connection:
    """Where nothing names one, it is that of the side `like`, if that speaks the dialect."""
    is_named = choice.connection or target.connection_id_for(model)
    if like and like.connection and not is_named and like.connection.dialect == split_model(model)[0]:
        return like.connection
    return connection_for(target, choice.connection, model)


def digest_of(compiled: CompiledSpec) -> str:
    """Of all but the model, which a side can change."""
    text = [compiled.spec.model_dump(exclude={"model"}), sorted(compiled.partials.items())]
    return blake2b(orjson.dumps(text), digest_size=16).hexdigest()


def served_by(side: Side) -> Served:
    """With the provider's shortest TTL. The planner's are for live traffic, and it may have turned them off.

    Every side goes as a draft, so that none uses an explicit cache, whose storage the cap could not count.
    """
    version = side.version
    team = version.template.team
    model, team_key = team.catalog.model(side.model), bytes(team.key)
    if side.spec_text:
        partials: Mapping[str, str] = orjson.loads(side.partials_text)
        renderer = Renderer(
            compile_spec(Spec.parse(orjson.loads(side.spec_text)), partials.get), model, team_key
        )
    else:
        renderer = renderer_for(version, model)
    release = Release(
        template=version.template.name,
        version=version.number,
        label=None,
        model=model,
        team_key=team_key,
        errors=[],
        warnings=[],
        prefix_tokens=side.prefix_tokens,
        ttls={},
        caches={},
    )
    return Served(version, None, release, draft=renderer)
