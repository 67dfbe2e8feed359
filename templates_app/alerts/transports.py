"""Sends one notice over one kind of channel. Each function raises `DeliveryError`."""

import base64
import hmac
import html
import secrets
import smtplib
import time
from collections.abc import Callable
from uuid import UUID

import orjson
from django.conf import settings
from django.core.mail import send_mail

from ondol.jsontext import Json
from ondol.limits import MB
from templates_app.alerts.models import Channel
from templates_app.concurrency.waiting import about_to_wait
from templates_app.connections import sender

TIMEOUT_SECONDS = 10
NO_MAIL_SERVER = "This server has no mail server. An operator sets one in ONDOL_EMAIL_URL."
_SECRET_PREFIX = "whsec_"


class DeliveryError(Exception):
    def __init__(self, detail: str, *, retryable: bool, retry_after_s: int = 0) -> None:
        super().__init__(detail)
        self.detail = detail
        self.retryable = retryable
        self.retry_after_s = retry_after_s


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _email(channel: Channel, uid: UUID, notice: Json) -> None:
    if not settings.ONDOL_EMAIL_URL:
        raise DeliveryError(NO_MAIL_SERVER, retryable=True)
    about_to_wait()
    try:
        send_mail(
            f"[Ondol] {notice['title']}", f"{notice['text']}\n\n{notice['url']}\n", None, [channel.target]
        )
    except smtplib.SMTPRecipientsRefused as error:
        for_now = all(code < 500 for code, _ in error.recipients.values())
        raise DeliveryError("The mail server refused the address.", retryable=for_now) from None
    except OSError as error:
        raise DeliveryError(
            f"The mail server did not take it ({type(error).__name__}).", retryable=True
        ) from None


def _slack(channel: Channel, uid: UUID, notice: Json) -> None:
    # Slack reads <...> as links and mentions, unless these three characters are escaped.
    title, text, url = (html.escape(notice[key], quote=False) for key in ("title", "text", "url"))
    message: Json = {"text": f"*{title}*\n{text}\n<{url}|Open in Ondol>"}
    # A change quotes people. Slack's markup has no escape for * or _, but rich text is shown as it is.
    if "change" in notice or "changes" in notice:
        pieces = [
            {"type": "text", "text": notice["title"], "style": {"bold": True}},
            {"type": "text", "text": f"\n{notice['text']}\n"},
            {"type": "link", "text": "Open in Ondol", "url": notice["url"]},
        ]
        section = {"type": "rich_text_section", "elements": pieces}
        message["blocks"] = [{"type": "rich_text", "elements": [section]}]
    _post(channel, orjson.dumps(message), {})


def _webhook(channel: Channel, uid: UUID, notice: Json) -> None:
    """Signed as the Standard Webhooks specification says, so that its libraries can verify it."""
    body, sent_at = orjson.dumps(notice, option=orjson.OPT_UTC_Z), int(time.time())
    key = base64.b64decode(channel.secret.removeprefix(_SECRET_PREFIX))
    signature = base64.b64encode(hmac.digest(key, f"{uid}.{sent_at}.".encode() + body, "sha256")).decode()
    headers = {
        "webhook-id": str(uid),
        "webhook-timestamp": str(sent_at),
        "webhook-signature": f"v1,{signature}",
    }
    _post(channel, body, headers)


def _post(channel: Channel, body: bytes, headers: dict[str, str]) -> None:
    headers = headers | {"Content-Type": "application/json"}
    try:
        answer = sender.send(
            "POST", channel.target, headers=headers, body=body, timeout_s=TIMEOUT_SECONDS, max_bytes=MB
        )
    except sender.SendError as error:
        raise DeliveryError(error.detail, retryable=error.retryable) from None
    if not 200 <= answer.status < 300:
        wait = answer.headers.get("retry-after", "")
        raise DeliveryError(
            f"{channel.hint} answered {answer.status}.",
            retryable=answer.status in (408, 429) or answer.status >= 500,
            retry_after_s=int(wait[:9]) if wait.isdecimal() else 0,
        )


TRANSPORTS: dict[str, Callable[[Channel, UUID, Json], None]] = {
    Channel.Kind.EMAIL: _email,
    Channel.Kind.SLACK: _slack,
    Channel.Kind.WEBHOOK: _webhook,
}
