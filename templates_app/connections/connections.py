"""Adding, changing, testing and removing a team's connections."""

import re
from dataclasses import dataclass
from typing import TypedDict, Unpack

from django.db.models import QuerySet

from ondol.dialects import DIALECTS
from ondol.jsontext import Json
from ondol.spec import DIALECT_NAMES
from templates_app.connections import provider, signing
from templates_app.connections.addresses import check_url
from templates_app.connections.encryption import Unreadable
from templates_app.connections.failures import ProviderError
from templates_app.connections.models import NAME_LENGTH, URL_LENGTH, Connection
from templates_app.connections.options import clean_options
from templates_app.errors import Conflict, Invalid, first_or_404
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing
from templates_app.text import clean_line, storable

KEY_LENGTH = 16_000
_SECRETS = ("api_key", "session_token")
TIMEOUT_SECONDS = 10


class Fields(TypedDict, total=False):
    name: str
    api_key: str
    session_token: str
    base_url: str
    options: Json
    allow_run: bool
    shares_project: bool


def list_connections(actor: Actor) -> QuerySet[Connection]:
    actor.require(Permission.READ)
    return Connection.objects.filter(team=actor.team).order_by("name")


def get_connection(actor: Actor, name: str) -> Connection:
    return first_or_404(list_connections(actor).filter(name=storable(name)), "There is no such connection.")


def create_connection(actor: Actor, dialect: str, **fields: Unpack[Fields]) -> Connection:
    actor.require(Permission.MANAGE_CONNECTIONS)
    if dialect not in DIALECT_NAMES:
        raise Invalid("invalid_choice", f"The dialects are {', '.join(DIALECT_NAMES)}.", attr="dialect")
    connection = Connection(team=actor.team, dialect=dialect)
    with changing(actor.team):
        _apply(connection, fields)
        _set_key(connection, fields.get("api_key", ""))
        _set_session_token(connection, fields.get("session_token", ""))
        connection.save()
        running = "; run allowed" if connection.allow_run else ""
        where = connection.base_url or "the provider's own address"
        audit.record(actor, "connection.created", connection.name, f"{dialect} at {where}{running}")
    return connection


def update_connection(actor: Actor, current_name: str, /, **fields: Unpack[Fields]) -> Connection:
    """Fields that are left out stay as they are. So does the key, if `api_key` is blank."""
    actor.require(Permission.MANAGE_CONNECTIONS)
    with changing(actor.team):
        connection = get_connection(actor, current_name)
        before = _public_fields(connection)
        _apply(connection, fields)
        changed = {name: new for name, new in _public_fields(connection).items() if new != before[name]}
        changes = [f"{name}: {before[name]!r} to {new!r}" for name, new in changed.items()]
        moved = "base_url" in changed or "options" in changed
        if api_key := fields.get("api_key", "").strip():
            _set_key(connection, api_key)
            _set_session_token(connection, fields.get("session_token", ""))
            changes.append("new key")
        elif fields.get("session_token", "").strip():
            raise Invalid(
                "key_required", "Give the secret key that came with this token too.", attr="api_key"
            )
        elif moved and (connection.api_key or isinstance(connection.api_key, Unreadable)):
            # Otherwise an admin could have the stored key sent to a server of their own.
            detail = "Changing the address or the options needs the key again."
            raise Invalid("key_required", detail, attr="api_key")
        if api_key or moved:
            connection.last_error, connection.last_error_at = "", None
        connection.save()
        if changes:
            audit.record(actor, "connection.changed", connection.name, "; ".join(changes))
    return connection


def delete_connection(actor: Actor, name: str) -> None:
    actor.require(Permission.MANAGE_CONNECTIONS)
    with changing(actor.team):
        connection = get_connection(actor, name)
        naming = connection.labels.order_by("template__name", "name").values_list("name", "template__name")
        trying = actor.team.templates.filter(canaries__connection_id=connection.pk, canaries__state="running")
        labels = [f"`{label}` of `{template}`" for label, template in naming[:10]] + [
            f"the canary on `{label}` of `{template}`"
            for label, template in trying.values_list("canaries__label", "name")[:10]
        ]
        if labels:
            detail = f"Labels name this connection: {', '.join(labels)}. Give them another, or none, first."
            raise Conflict("connection_in_use", detail)
        connection.delete()
        audit.record(actor, "connection.deleted", name)


def _public_fields(connection: Connection) -> Json:
    return {name: getattr(connection, name) for name in Fields.__annotations__ if name not in _SECRETS}


def _apply(connection: Connection, fields: Fields) -> None:
    connection.name = name = clean_line(fields.get("name", connection.name), "name", NAME_LENGTH)
    if "/" in name or name in (".", ".."):
        raise Invalid("invalid", "The name is part of a URL: it cannot hold a slash or be dots.", attr="name")
    if Connection.objects.filter(team=connection.team, name=name).exclude(pk=connection.pk).exists():
        raise Conflict("name_taken", f"There is already a connection called `{name}`.", attr="name")
    if "base_url" in fields:
        connection.base_url = _clean_base_url(fields["base_url"])
    options = fields.get("options", connection.options)
    connection.options = clean_options(connection.dialect, options, connection.base_url)
    connection.allow_run = fields.get("allow_run", connection.allow_run)
    connection.shares_project = fields.get("shares_project", connection.shares_project)
    if connection.shares_project and not DIALECTS[connection.dialect].explicit_caches:
        raise Invalid("invalid", "Only a Gemini connection has a project to share.", attr="shares_project")


def _clean_base_url(text: str) -> str:
    if not text.strip():
        return ""
    url = str(check_url(text.strip(), "base_url")).rstrip("/")
    if "?" in url or "#" in url or len(url) > URL_LENGTH:
        detail = f"Give the address with no query or fragment, in at most {URL_LENGTH:,} characters."
        raise Invalid("invalid_url", detail, attr="base_url")
    return url


def _set_key(connection: Connection, text: str) -> None:
    connection.api_key = key = text.strip().removeprefix("\ufeff")
    if len(key) > KEY_LENGTH:
        raise Invalid("max_length", f"The key can have at most {KEY_LENGTH:,} characters.", attr="api_key")
    if not key and (not connection.base_url or connection.options.keys() & {"access_key_id", "client_id"}):
        raise Invalid("required", "This provider needs a key.", attr="api_key")
    try:
        if "access_key_id" in connection.options:
            signing.require_extra("bedrock")
        if signing.is_service_account(key):
            if "project" not in connection.options:
                detail = "A service account is for Vertex AI: give a project and a location too."
                raise Invalid("required", detail, attr="options")
            signing.ServiceAccount(key)
        elif not re.fullmatch(r"[!-~]*", key):
            detail = "The key holds a space or a character outside ASCII. Copy it again, on its own."
            raise Invalid("invalid", detail, attr="api_key")
    except ProviderError as error:
        raise Invalid(error.code, error.detail, attr="api_key") from None


def _set_session_token(connection: Connection, text: str) -> None:
    """It is good only with the key that it came with, so each new key replaces it."""
    connection.session_token = token = text.strip()
    key_id = connection.options.get("access_key_id", "")
    if token and not key_id:
        raise Invalid("invalid", "A session token goes with an AWS access key ID.", attr="session_token")
    if not token and key_id.startswith("ASIA"):  # AWS gives temporary keys this prefix.
        raise Invalid("required", "A temporary access key needs its session token.", attr="session_token")
    if len(token) > KEY_LENGTH or not re.fullmatch(r"[!-~]*", token):
        detail = "This is not a session token. Copy it again, on its own."
        raise Invalid("invalid", detail, attr="session_token")


@dataclass(frozen=True, slots=True)
class Trial:
    ok: bool
    code: str
    detail: str
    latency_ms: int | None = None


def test_connection(actor: Actor, name: str) -> Trial:
    """Makes a call that costs nothing and shows whether the address and the key work."""
    actor.require(Permission.MANAGE_CONNECTIONS)
    connection = get_connection(actor, name)
    path = DIALECTS[connection.dialect].listing_path
    try:
        answer = provider.call(connection, path, None, method="GET", timeout_s=TIMEOUT_SECONDS)
    except ProviderError as error:
        trial = _judged(error)
    else:
        trial = Trial(True, "ok", "The provider answered and accepted the key.", answer.latency_ms)
    provider.note_error(connection, "" if trial.ok else trial.detail)
    return trial


def _judged(error: ProviderError) -> Trial:
    # AWS and OpenAI say these of a valid key that may call models but not list them.
    if any(words in error.detail for words in ("not authorized to perform", "Missing scopes")):
        return Trial(
            True, "ok", "The provider knows the key. Probe a version to see whether it may call models."
        )
    hint = " Check the address: give it as the provider's SDK takes it." if error.status == 404 else ""
    return Trial(False, error.code, error.detail + hint)
