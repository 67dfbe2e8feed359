"""The secrets in API keys and links. Only their digests are stored."""

import hashlib
import secrets


def new_secret() -> str:
    """Hexadecimal, so that a double click selects all of it."""
    return secrets.token_hex(24)


def digest_of(token: str) -> str:
    """A fast hash is enough: 192 random bits cannot be guessed, unlike a password."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
