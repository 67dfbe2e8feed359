"""How Ondol is reached, and what it may reach."""

from urllib.parse import urlsplit

from .environment import env

# The address that people type, for links in e-mails and alerts. `serve` fills in a default.
ONDOL_PUBLIC_URL: str = env.str("ONDOL_PUBLIC_URL", "http://127.0.0.1:8000").rstrip("/")
ONDOL_ALLOWED_PRIVATE_HOSTS: list[str] = env.list("ONDOL_ALLOWED_PRIVATE_HOSTS", default=[])

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", urlsplit(ONDOL_PUBLIC_URL).hostname]
