"""A team's library and settings as one JSON file, which an import takes whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from django.db.models import Prefetch
from pydantic import BaseModel

from ondol.importers import archive
from ondol.importers.translate import shaped
from ondol.jsontext import Json
from templates_app.library.models import Partial, PartialVersion, Template, Version
from templates_app.library.templates import list_templates
from templates_app.library.verdicts import verdict_of
from templates_app.serving.promote import connection_names
from templates_app.teams.access import Actor
from templates_app.teams.settings import get_team

_ROWS_AT_A_TIME = 100


def export_team(actor: Actor, folder: str = "") -> Iterator[bytes]:
    """In pieces, a line for each template. With `folder`, only its templates, and every partial."""
    team = get_team(actor)
    rule = {"stranded_tokens": team.stranded_tokens, "cacheable_tokens": team.cacheable_tokens}
    settings = shaped(archive.Settings, {"rule": rule, "overrides": team.catalog_overrides})
    templates = list_templates(actor, folder=folder, archived=None)
    connections = connection_names(actor)

    def pieces() -> Iterator[bytes]:
        yield f'{{"format": "{archive.FORMAT}",\n"settings": {settings.model_dump_json()},\n'.encode()
        yield from _listed("templates", (_template(each, connections) for each in list(templates)))
        yield b",\n"
        # Last, so that a version saved meanwhile finds its partials.
        partials = Partial.objects.filter(team=team).order_by("name")
        yield from _listed("partials", map(_partial, list(partials)))
        yield b"}\n"

    return pieces()


def _listed(name: str, records: Iterable[BaseModel]) -> Iterator[bytes]:
    yield f'"{name}": ['.encode()
    for index, record in enumerate(records):
        yield (b",\n" if index else b"\n") + record.model_dump_json().encode()
    yield b"\n]"


def _partial(partial: Partial) -> archive.ArchivedPartial:
    versions = partial.versions.order_by("number").values(
        "number", "content", "author", "message", "created_at"
    )
    return shaped(archive.ArchivedPartial, _named(partial) | {"versions": list(versions)})


def _template(template: Template, connections: dict[int, str]) -> archive.ArchivedTemplate:
    history: dict[str, list[Json]] = defaultdict(list)
    moves = template.moves.order_by("id").values_list(
        "label", "kind", "version__number", "moved_by", "moved_at"
    )
    for name, *move in moves:
        history[name].append(dict(zip(("kind", "version", "by", "at"), move, strict=True)))
    labels = [
        {
            "name": label.name,
            "version": label.version.number,
            "protected": label.protected,
            "connection": connections.get(label.connection_id or 0),
            "history": history[label.name],
        }
        for label in template.labels.all()
    ]
    pins = Prefetch("partials", PartialVersion.objects.select_related("partial").defer("content"))
    versions = template.versions.defer("report_text").prefetch_related(pins).order_by("number")
    fields = {
        "title": template.title,
        "tags": [tag.name for tag in template.tags.all()],
        "archived": template.archived,
        "versions": [_version(version) for version in versions.iterator(_ROWS_AT_A_TIME)],
        "labels": labels,
    }
    return shaped(archive.ArchivedTemplate, _named(template) | fields)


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
