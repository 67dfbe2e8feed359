"""A team's library and settings as one JSON file, which an import takes whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import TypeVar

from django.db.models import Prefetch, Q, QuerySet
from django.db.models.functions import Length
from pydantic import BaseModel

from ondol.importers import archive
from ondol.importers.translate import shaped
from ondol.jsontext import Json
from templates_app.library.models import LabelMove, Partial, PartialVersion, Template, Version
from templates_app.library.templates import list_templates
from templates_app.library.verdicts import verdict_of
from templates_app.library.versions import newest_versions, waivable_tokens
from templates_app.serving.promote import connection_names
from templates_app.teams.access import Actor
from templates_app.teams.teams import get_team
from templates_app.transfer.pacing import in_parts

_VERSIONS_AT_A_TIME = 100
_PIECE_BYTES = 256 * 1024

Row = TypeVar("Row", Version, PartialVersion)


def export_team(actor: Actor, folder: str = "", newest: bool = False) -> Iterator[bytes]:
    """In pieces, with a line for each template. With `folder`, only its templates, and every partial.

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

    return _joined(pieces())


def _joined(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece that is sent costs a permit and a hand-over between threads."""
    pending = bytearray()
    for piece in pieces:
        pending += piece
        if len(pending) >= _PIECE_BYTES:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)


def _listed(name: str, records: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    yield f'"{name}": ['.encode()
    for index, record in enumerate(records):
        yield b",\n" if index else b"\n"
        yield from record
    yield b"\n]"


def _with_versions(record: archive.Named, versions: Iterable[BaseModel]) -> Iterator[bytes]:
    """The record's JSON, with its history put in one version at a time."""
    # Inside a string the quotes would be escaped, so this is the field itself.
    head, _, tail = record.model_dump_json().encode().partition(b'"versions":[')
    yield head + b'"versions":['
    for index, version in enumerate(versions):
        yield (b"," if index else b"") + version.model_dump_json().encode()
    yield tail


def _few_at_a_time(rows: QuerySet[Row], text_column: str) -> Iterator[Row]:
    """In whole queries, since none may be half read when a piece is sent."""
    sizes = list(rows.prefetch_related(None).values_list("pk", Length(text_column)))
    for part, _ in in_parts(sizes, itemgetter(1)):
        yield from rows.filter(pk__in=[pk for pk, _ in part])


def _partial(partial: Partial, newest: bool) -> Iterator[bytes]:
    versions = partial.versions.order_by("number")
    if newest:
        pinned = versions.filter(pinned_by__in=newest_versions(Template.objects.filter(team=partial.team_id)))
        versions = versions.filter(Q(number=partial.latest_number) | Q(pk__in=pinned))
    texts = (
        archive.ArchivedText.model_validate(each, from_attributes=True)
        for each in _few_at_a_time(versions, "content")
    )
    return _with_versions(shaped(archive.ArchivedPartial, _named(partial)), texts)


def _batches(templates: list[Template], newest: bool) -> Iterator[list[Template]]:
    """Few queries for many small templates."""
    batch, versions = [], 0
    for template in templates:
        batch.append(template)
        versions += 1 if newest else max(template.latest_number, 1)
        if versions >= _VERSIONS_AT_A_TIME:
            yield batch
            batch, versions = [], 0
    yield batch


def _templates(batch: list[Template], connections: dict[int, str], newest: bool) -> Iterator[Iterator[bytes]]:
    """Each must be read to its end before the next is asked for."""
    pins = Prefetch("partials", PartialVersion.objects.select_related("partial").defer("content"))
    found = Version.objects.filter(template__in=batch).defer("report_text").prefetch_related(pins)
    if newest:
        found = found.filter(
            pk__in=newest_versions(Template.objects.filter(pk__in=[each.pk for each in batch]))
        )
    labels = {} if newest else _labels(batch, connections)
    # By name, as the batch is.
    histories = groupby(
        _few_at_a_time(found.order_by("template__name", "number"), "spec_text"), attrgetter("template_id")
    )
    owner, history = next(histories, (None, iter(())))
    for template in batch:
        fields = {
            "title": template.title,
            "tags": [tag.name for tag in template.tags.all()],
            "archived": template.archived,
            "labels": labels.get(template.pk, []),
        }
        versions = (
            (shaped(archive.ArchivedVersion, _version(each)) for each in history)
            if owner == template.pk
            else ()
        )
        yield _with_versions(shaped(archive.ArchivedTemplate, _named(template) | fields), versions)
        if owner == template.pk:
            owner, history = next(histories, (None, iter(())))


def _labels(batch: list[Template], connections: dict[int, str]) -> dict[int, list[Json]]:
    history: dict[tuple[int, str], list[Json]] = defaultdict(list)
    # A canary is a trial on this server's traffic, so it stays here.
    moves = LabelMove.objects.filter(template__in=batch, canary=None).order_by("id")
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
        "erased_at": version.erased_at,
        "partials": dict(sorted((pin.partial.name, pin.number) for pin in version.partials.all())),
        "rule": verdict_of(version).rule,
        "waiver": waiver | {"tokens": waivable_tokens(version)} if version.waived_at else None,
    }


def _named(row: Template | Partial) -> Json:
    return {"name": row.name, "created_at": row.created_at, "updated_at": row.updated_at}
