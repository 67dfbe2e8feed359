"""API keys. A key is `ondol_<team id>_<secret>`: the id says whose lease to check it against."""

import re
import time

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from templates_app.concurrency import background
from templates_app.concurrency.caches import resettable
from templates_app.errors import DomainError, Invalid, Unauthorized, Unavailable, first_or_404
from templates_app.teams import audit
from templates_app.teams.access import GRANTS, Actor, Permission, confirm_role
from templates_app.teams.lease import changing, leased
from templates_app.teams.models import NAME_LENGTH, ApiKey, DeletedKey, Role, Team
from templates_app.teams.tokens import digest_of, new_secret
from templates_app.text import clean_line

LAST_USE_PRECISION_SECONDS = 60.0
# Keys are loaded again after any change. Naming a topic spares the templates that.
TOPIC = "/keys"

_TOKEN = re.compile(r"ondol_([0-9]{1,18})_[0-9a-f]{48}")
_next_use_to_note: dict[int | None, float] = resettable({})


def authenticate(token: str) -> Actor | None:
    """Runs on every API request. While the lease holds it makes no query, for a wrong secret either."""
    match = _TOKEN.fullmatch(token)
    if match is None:
        return None
    actor = _keys_of(int(match[1])).get(digest_of(token))
    if actor is not None and (now := time.monotonic()) >= _next_use_to_note.get(actor.key_id, 0.0):
        _next_use_to_note[actor.key_id] = now + LAST_USE_PRECISION_SECONDS
        note_use(actor)
    return actor


def note_use(actor: Actor) -> None:
    """In the background, so that no request waits for the database's write lock."""
    now = timezone.now()
    row = ApiKey.objects.filter(Q(last_used_at=None) | Q(last_used_at__lt=now), Q(pk=actor.key_id))
    background.submit(f"The last use of API key {actor.key_id}", lambda: row.update(last_used_at=now))


def refusal(token: str) -> DomainError:
    """Why `authenticate` found nobody."""
    if match := _TOKEN.fullmatch(token):
        known, digest = _keys_of(int(match[1])), digest_of(token)
        if digest in known or (not known and DeletedKey.objects.filter(digest=digest).exists()):
            return Unauthorized("authentication_failed", "This API key has been revoked.").withdrawn()
        if not known and not ApiKey.objects.exists():
            detail = "This server's database holds no API key. If it is not new, it may be on the wrong data."
            return Unavailable("empty_database", detail)
    return Unauthorized("authentication_failed", "This server does not know this API key.")


def create_key(actor: Actor, name: str, role: str) -> tuple[ApiKey, str]:
    """The key's row, and the key itself, which cannot be had again. It works everywhere on return."""
    actor.require(Permission.MANAGE_TEAM)
    name = clean_line(name, "name", NAME_LENGTH)
    if role not in Role.values:
        raise Invalid("invalid_choice", f"The role must be one of {', '.join(Role.values)}.", attr="role")
    token = f"ondol_{actor.team.pk}_{new_secret()}"
    with changing(actor.team, TOPIC):
        confirm_role(actor)
        key = ApiKey.objects.create(
            team=actor.team,
            name=name,
            role=role,
            digest=digest_of(token),
            hint=token[-4:],
            created_by=actor.name,
        )
        audit.record(actor, "key.created", name, f"Role {role}, ends in {key.hint}")
    return key, token


def list_keys(actor: Actor) -> QuerySet[ApiKey]:
    actor.require(Permission.MANAGE_TEAM)
    return ApiKey.objects.filter(team=actor.team).order_by(F("revoked_at").desc(nulls_first=True), "-id")


def revoke_key(actor: Actor, key_id: int) -> ApiKey:
    """Returns once no process accepts the key."""
    keys = list_keys(actor)
    with changing(actor.team, TOPIC):
        key = first_or_404(keys.filter(pk=key_id), "There is no such API key.")
        if key.revoked_at is None:
            mark_revoked(actor, key)
    return key


def made_above(team: Team, maker: str, role: str | None) -> list[ApiKey]:
    """The keys of `maker` that can do more than `role`.

    App keys are left out, so that nobody's leaving stops an application. They change no template or setting.
    """
    made = ApiKey.objects.filter(team=team, created_by=maker, revoked_at=None).exclude(role=Role.APP)
    return [key for key in made.order_by("name") if role is None or GRANTS[key.role] > GRANTS[role]]


def mark_revoked(actor: Actor, key: ApiKey) -> None:
    """Call it inside `changing`."""
    key.revoked_at = timezone.now()
    key.save(update_fields=["revoked_at"])
    audit.record(actor, "key.revoked", key.name, f"Ends in {key.hint}")


def _keys_of(team_id: int) -> dict[str, Actor | None]:
    """By digest. A revoked key has None."""
    return leased(team_id, "api keys", lambda: _load_keys(team_id), eager=True)


def _load_keys(team_id: int) -> dict[str, Actor | None]:
    team = Team.objects.filter(pk=team_id).first()
    if team is None:
        return {}
    actors: dict[str, Actor | None] = {}
    taken: set[str] = set()
    for key in team.api_keys.order_by("pk"):
        if key.revoked_at:
            actors[key.digest] = None
            continue
        # Histories know a key only by this name, and `ondol push --force` must tell its own saves by it.
        ending = f" ending in {key.hint}" if key.name in taken else ""
        actors[key.digest] = Actor(team, key.role, f"{key.name} (API key{ending})", key_id=key.pk)
        taken.add(key.name)
    return actors
