"""A team's library and settings as one JSON file, which an import takes whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from django.db.models import F, Prefetch, Q
from pydantic import BaseModel

from ondol.importers import archive
from ondol.importers.translate import shaped
from ondol.jsontext import Json
from templates_app.library.models import LabelMove, Partial, PartialVersion, Template, Version
from templates_app.library.templates import list_templates
from templates_app.library.verdicts import verdict_of
from templates_app.serving.promote import connection_names
from templates_app.teams.access import Actor
from templates_app.teams.settings import get_team

_VERSIONS_AT_A_TIME = 100


def export_team(actor: Actor, folder: str = "", newest: bool = False) -> Iterator[bytes]:
    """In pieces, a line for each template. With `folder`, only its templates, and every partial.

    With `newest`, only the newest versions and the partial versions that they pin, and no labels.
    """
    team = get_team(actor)
    rule = {"stranded_tokens": team.stranded_tokens, "cacheable_tokens": team.cacheable_tokens}
    settings = shaped(archive.Settings, {"rule": rule, "overrides": team.catalog_overrides})
    templates = list_templates(actor, folder=folder, archived=None)
    connections = connection_names(actor)

    def pieces() -> Iterator[bytes]:
        yield f'{{"format": "{archive.FORMAT}",\n"settings": {settings.model_dump_json()},\n'.encode()
        batches = (_templates(batch, connections, newest) for batch in _batches(list(templates), newest))
        yield from _listed("templates", chain.from_iterable(batches))
        yield b",\n"
        # Last, so that a version saved meanwhile finds its partials.
        partials = Partial.objects.filter(team=team).order_by("name")
        yield from _listed("partials", (_partial(each, newest) for each in list(partials)))
        yield b"}\n"

    return pieces()


def _listed(name: str, records: Iterable[BaseModel]) -> Iterator[bytes]:
    yield f'"{name}": ['.encode()
    for index, record in enumerate(records):
        yield (b",\n" if index else b"\n") + record.model_dump_json().encode()
    yield b"\n]"


def _partial(partial: Partial, newest: bool) -> archive.ArchivedPartial:
    versions = partial.versions.order_by("number")
    if newest:
        pinned = versions.filter(pinned_by__number=F("pinned_by__template__latest_number"))
        versions = versions.filter(Q(number=partial.latest_number) | Q(pk__in=pinned))
    rows = versions.values("number", "content", "author", "message", "created_at")
    return shaped(archive.ArchivedPartial, _named(partial) | {"versions": list(rows)})


def _batches(templates: list[Template], newest: bool) -> Iterator[list[Template]]:
    """Few queries for many small templates, and little memory for large ones."""
    batch, versions = [], 0
    for template in templates:
        batch.append(template)
        versions += 1 if newest else max(template.latest_number, 1)
        if versions >= _VERSIONS_AT_A_TIME:
            yield batch
            batch, versions = [], 0
    yield batch


def _templates(
    batch: list[Template], connections: dict[int, str], newest: bool
) -> Iterator[archive.ArchivedTemplate]:
    pins = Prefetch("partials", PartialVersion.objects.select_related("partial").defer("content"))
    found = Version.objects.filter(template__in=batch).defer("report_text").prefetch_related(pins)
    if newest:
        found = found.filter(number=F("template__latest_number"))
    versions: dict[int, list[Json]] = defaultdict(list)
    for version in found.order_by("template_id", "number").iterator(_VERSIONS_AT_A_TIME):
        versions[version.template_id].append(_version(version))
    labels = {} if newest else _labels(batch, connections)
    for template in batch:
        fields = {
            "title": template.title,
            "tags": [tag.name for tag in template.tags.all()],
            "archived": template.archived,
            "versions": versions[template.pk],
            "labels": labels.get(template.pk, []),
        }
        yield shaped(archive.ArchivedTemplate, _named(template) | fields)


def _labels(batch: list[Template], connections: dict[int, str]) -> dict[int, list[Json]]:
    history: dict[tuple[int, str], list[Json]] = defaultdict(list)
    moves = LabelMove.objects.filter(template__in=batch).order_by("id")
    for template_id, name, *move in moves.values_list(
        "template_id", "label", "kind", "version__number", "moved_by", "moved_at"
    ):
        history[template_id, name].append(dict(zip(("kind", "version", "by", "at"), move, strict=True)))
    return {
        template.pk: [
            {
                "name": label.name,
                "version": label.version.number,
                "protected": label.protected,
                "connection": connections.get(label.connection_id or 0),
                "history": history[template.pk, label.name],
            }
            for label in template.labels.all()
        ]
        for template in batch
    }


def _version(version: Version) -> Json:
    waiver = {"by": version.waived_by, "reason": version.waiver_reason, "at": version.waived_at}
    return {
        **{field: getattr(version, field) for field in ("number", "message", "author", "created_at", "spec")},
        "partials": dict(sorted((pin.partial.name, pin.number) for pin in version.partials.all())),
        "rule": verdict_of(version).rule,
        "waiver": waiver if version.waived_at else None,
    }


def _named(row: Template | Partial) -> Json:
    return {"name": row.name, "created_at": row.created_at, "updated_at": row.updated_at}
