"""Credentials that are more than a header: AWS signatures and Google service accounts.

Both use only what the connection holds. Nothing is looked for in the environment, in files or on a metadata
server, which would lend the machine's own identity to any team.
"""

import time
from functools import lru_cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlencode

import orjson

from ondol.jsontext import Json
from templates_app.connections import addresses, failures, sender
from templates_app.connections.failures import ProviderError
from templates_app.errors import Invalid

_EXTRAS = {"bedrock": "botocore", "vertex": "google.auth"}
_TOKEN_SECONDS = 3600
_RENEW_EARLY_SECONDS = 300


def require_extra(extra: str) -> None:
    module = _EXTRAS[extra]
    if not find_spec(module.partition(".")[0]) or not find_spec(module):
        detail = f"This needs an extra package on the server: pip install 'ondol-server[{extra}]'."
        raise ProviderError("missing_extra", detail)


def sigv4_headers(method: str, url: str, body: bytes | None, options: Json, secret: str) -> dict[str, str]:
    require_extra("bedrock")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    request = AWSRequest(method, url, data=body)
    SigV4Auth(Credentials(options["access_key_id"], secret), "bedrock", options["region"]).add_auth(request)
    return dict(request.headers)


def is_service_account(api_key: str) -> bool:
    return api_key.startswith("{")


class ServiceAccount:
    """A key file that Google Cloud issued, and the access token that it last earned."""

    def __init__(self, key_file: str) -> None:
        require_extra("vertex")
        from google.auth import crypt

        try:
            info = orjson.loads(key_file)
            self._email = str(info["client_email"])
            self._token_url = str(addresses.check_url(info["token_uri"], "api_key"))
            self._signer: Any = crypt.RSASigner.from_service_account_info(info)  # type: ignore[no-untyped-call]
        except (ValueError, KeyError, TypeError, AttributeError):
            detail = "This is not a service account's key file. Paste the whole JSON that Google Cloud gave."
            raise Invalid("invalid", detail, attr="api_key") from None
        self._token = ""
        self._renew_at = 0.0

    def token(self, timeout_s: float) -> str:
        if time.time() >= self._renew_at:
            self._renew(timeout_s)
        return self._token

    def _renew(self, timeout_s: float) -> None:
        from google.auth import jwt

        now = int(time.time())
        claims = {
            "iss": self._email,
            "scope": "https://www.googleapis.com/auth/cloud-platform",
            "aud": "https://oauth2.googleapis.com/token",
            "iat": now,
            "exp": now + _TOKEN_SECONDS,
        }
        assertion = jwt.encode(self._signer, claims)  # type: ignore[no-untyped-call]
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
        response = sender.send(
            "POST",
            self._token_url,
            headers={"Content-Type": "application/x-www-form-urlencoded"},
            body=urlencode(form).encode(),
            timeout_s=timeout_s,
        )
        text = response.read().decode(errors="replace")
        match failures.parsed(text):
            case {"access_token": str(token), "expires_in": int(seconds)}:
                self._token, self._renew_at = token, now + seconds - _RENEW_EARLY_SECONDS
            case _:
                error = failures.from_answer(response.status, response.headers, text, names_cache=False)
                if error.retryable:
                    raise error
                detail = f"Google gave no token for the service account. {error.detail}"
                raise ProviderError("bad_key", detail, status=response.status)


service_account = lru_cache(maxsize=256)(ServiceAccount)
