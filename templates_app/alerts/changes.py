"""Which entries of the audit log channels can subscribe to, and how each reads as a notice.

Anyone's own words, such as a key's name or a note, stand only in the text. A title is made of checked names
and numbers, since it becomes a mail's subject.
"""

import textwrap
from dataclasses import dataclass

from ondol.jsontext import Json
from templates_app.alerts import notices
from templates_app.alerts.models import Subscription
from templates_app.teams.models import AuditEntry, Team

_DIGEST_LINES = 20


@dataclass(frozen=True, slots=True)
class Announcement:
    subscriptions: set[Subscription]
    """A channel needs one of them."""
    title: str


_SAVES, _MOVES, _REQUESTS = {Subscription.SAVES}, {Subscription.MOVES}, {Subscription.REQUESTS}
_CANARIES, _ROLLBACKS = {Subscription.CANARIES}, {Subscription.ROLLBACKS}
_CANARY = "{template}: the canary of v{version} on {label}"

ANNOUNCEMENTS = {
    "version.saved": Announcement(_SAVES, "{template}: v{version} was saved"),
    "partial.saved": Announcement(_SAVES, "Partial {partial}: v{version} was saved"),
    "import.finished": Announcement(_SAVES | _MOVES, "An import has finished"),
    "label.moved": Announcement(_MOVES, "{template}: {label} moved to v{version}"),
    "label.removed": Announcement(_MOVES, "{template}: {label} was removed"),
    "label.rolled_back": Announcement(_MOVES | _ROLLBACKS, "{template}: {label} rolled back to v{version}"),
    "label.requested": Announcement(_REQUESTS, "{template}: v{version} waits for approval on {label}"),
    "label.approved": Announcement(_REQUESTS, "{template}: v{version} was approved for {label}"),
    "label.declined": Announcement(_REQUESTS, "{template}: v{version} was declined for {label}"),
    "canary.started": Announcement(_CANARIES, f"{_CANARY} has started"),
    "canary.changed": Announcement(_CANARIES, f"{_CANARY} has changed"),
    "canary.completed": Announcement(_CANARIES, f"{_CANARY} is complete"),
    "canary.ended": Announcement(_CANARIES, f"{_CANARY} has ended"),
    "canary.rolled_back": Announcement(_CANARIES | _ROLLBACKS, f"{_CANARY} was rolled back"),
}

ROUTINE = ("version.saved", "partial.saved", "label.moved", "label.removed")
"""These come in crowds, as from one `ondol push`, and may share a digest. Any other must stand out."""
ERASURES = ("version.erased", "template.deleted", "partial.erased", "partial.deleted")


def subject_of(entry: AuditEntry) -> Json:
    if entry.action.startswith("import."):
        return {}
    return {"partial" if entry.action.startswith("partial.") else "template": entry.target}


def about(entry: AuditEntry, facts: Json) -> Json:
    change = {"actor": entry.actor, **subject_of(entry), **facts}
    # The detail of any other entry only repeats the title.
    lines = [_one_line(entry.detail)] if entry.action.startswith(("canary.", "import.")) else []
    lines.append(f"By: {_one_line(entry.actor)}")
    if facts.get("requested_by", entry.actor) != entry.actor:
        lines.append(f"Requested by: {_one_line(facts['requested_by'])}")
    if "request" in facts and facts["percent"]:
        lines.append(f"As a canary: {facts['percent']:g}% of the renders")
    if previous := facts.get("previous_version"):
        lines.append(f"Before: v{previous}")
    if note := facts.get("note"):
        # Quoted, so that no line of it can pass for Ondol's own.
        lines += ["", *(f"> {line}" for line in note.splitlines())]
    title = ANNOUNCEMENTS[entry.action].title.format_map(change)
    notice = notices.notice(entry.team, entry.action, title, "\n".join(lines), _page(change))
    return notice | {"change": change}


def digest(team: Team, routine: list[Json]) -> Json:
    """One message for people, in place of many."""
    lines = [_digest_line(each["title"], each["change"]) for each in routine[:_DIGEST_LINES]]
    if more := routine[_DIGEST_LINES:]:
        lines.append(f"And {len(more):,} more.")
    title = f"{len(routine):,} changes in {team.slug}"
    return notices.notice(team, "digest", title, "\n".join(lines), "templates/") | {"changes": routine}


def _page(change: Json) -> str:
    match change:
        case {"request": request}:
            return f"requests/{request}/"
        case {"partial": name}:
            return f"partials/{name}/"
        case {"template": name, "label": _}:
            return f"templates/{name}/versions/"
        case {"template": name, "version": number}:
            return f"templates/{name}/versions/{number}/"
    return "templates/"


def _digest_line(title: str, change: Json) -> str:
    note = textwrap.shorten(change.get("note", ""), 100, placeholder="…")
    return f"{title}, by {_one_line(change['actor'])}" + (f": “{note}”" if note else "")


def _one_line(text: str) -> str:
    return " ".join(text.split())
