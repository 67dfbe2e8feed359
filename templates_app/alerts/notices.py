"""What is sent when an alert opens or closes."""

from django.conf import settings
from django.utils import timezone

from ondol.jsontext import Json
from templates_app.alerts.models import Alert
from templates_app.teams.models import Team


def describe(alert: Alert) -> Json:
    """An alert as the API and webhooks show it."""
    return {
        "id": alert.pk,
        "template": alert.template,
        "version": alert.number,
        "model": alert.model,
        "state": alert.state,
        "kind": alert.kind,
        "cause": alert.cause,
        "detail": alert.detail,
        "next_step": alert.next_step,
        "seen_at": alert.seen_at,
        "opened_at": alert.opened_at,
        "closed_at": alert.closed_at,
        "resolution": alert.resolution or None,
    }


def about(alert: Alert) -> Json:
    if not alert.closed_at:
        facts = f"Model: {alert.model}\nCause: {alert.cause_title}\nNext step: {alert.next_step}"
        text = f"{alert.detail}\n\n{facts}"
        return notice(alert.team, "alert.opened", str(alert), text) | {"alert": describe(alert)}
    title, text = f"Closed: {alert}", f"{alert.get_resolution_display()}.\n\nModel: {alert.model}"
    # The last word on a version must not be "closed" while something is still wrong with it.
    if others := Alert.objects.filter(version=alert.version_id, closed_at=None).order_by("pk"):
        title += f" ({len(others)} still open)"
        text += "".join(f"\nStill open: {other.get_kind_display()}, on {other.model}" for other in others)
    return notice(alert.team, "alert.closed", title, text) | {"alert": describe(alert)}


def trial(team: Team) -> Json:
    return notice(team, "test", "Test notice", "This channel works. Alerts will arrive here.")


def notice(team: Team, kind: str, title: str, text: str, page: str = "alerts/") -> Json:
    return {
        "type": kind,
        "timestamp": timezone.now(),
        "team": team.slug,
        "title": f"{title} (simulated)" if team.simulated else title,
        "text": text,
        "url": f"{settings.ONDOL_PUBLIC_URL}/t/{team.slug}/{page}",
    }
