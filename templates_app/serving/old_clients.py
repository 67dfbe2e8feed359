"""Notes the clients of earlier releases that fetch a label, so that a promotion can warn of them."""

from datetime import timedelta

from django.utils import timezone

from ondol import formats
from ondol.release import StoredFinding
from templates_app.concurrency import background
from templates_app.concurrency.caches import ExpiringKeys
from templates_app.library.compiled_versions import compiled_for
from templates_app.library.models import Version
from templates_app.serving.models import OldClient
from templates_app.serving.releases import Served

# A client fetches every few seconds, and the warning needs no such precision.
NOTED_EVERY = timedelta(minutes=10)
LATELY = timedelta(days=1)

_noted = ExpiringKeys()


def note_fetch(served: Served, newest_format: int) -> None:
    label = served.release.label
    key = (served.release.team_key, served.version.template_id, label, newest_format)
    if newest_format < formats.NEWEST and label and key not in _noted:
        _noted.add(key, timezone.now() + NOTED_EVERY)
        background.submit("An old client's fetch", lambda: _store(served, label, newest_format))


def too_old_for(version: Version, label: str) -> OldClient | None:
    """The client that fetched this label last, of those that cannot render this version rightly."""
    compiled = compiled_for(version)
    needed = formats.format_of(compiled.spec, compiled.has_later_syntax)
    return (
        OldClient.objects.filter(template=version.template_id, label=label)
        .filter(format__lt=needed, fetched_at__gt=timezone.now() - LATELY)
        .order_by("-fetched_at")
        .first()
    )


def locked_out_by(version: Version, label: str) -> StoredFinding | None:
    """A warning, if a client has fetched this label that cannot render this version at all."""
    compiled, client = compiled_for(version), too_old_for(version, label)
    is_first = client and client.format == formats.FIRST
    if not (is_first and formats.is_refused_by_first(compiled.spec, compiled.has_later_syntax)):
        return None
    return StoredFinding(
        code="old_client",
        severity="warning",
        message=f"A client that cannot read version {version.number} fetched `{label}` within the last day. "
        "It keeps a version that it holds, and otherwise fails. Upgrade the `ondol` package there.",
    )


def _store(served: Served, label: str, newest_format: int) -> None:
    OldClient.objects.update_or_create(
        {"fetched_at": timezone.now()}, template=served.version.template, label=label, format=newest_format
    )
