"""How Ondol is reached, and what it may reach."""

from urllib.parse import urlsplit

from .environment import env

# The address that people type. Unless it is set, `serve` fills in the one that it listens on.
ONDOL_PUBLIC_URL: str = (env.str("ONDOL_PUBLIC_URL", "") or "http://127.0.0.1:8000").strip().rstrip("/")
ONDOL_ALLOWED_PRIVATE_HOSTS: list[str] = env.str("ONDOL_ALLOWED_PRIVATE_HOSTS", "").replace(",", " ").split()

_public = urlsplit(ONDOL_PUBLIC_URL)
if _public.scheme not in ("http", "https") or not _public.hostname or _public.path:
    raise SystemExit("ONDOL_PUBLIC_URL must be a scheme and a host, such as https://ondol.example.com.")

ALLOWED_HOSTS: list[str] = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname,
    *env.str("ONDOL_ALLOWED_HOSTS", "").replace(",", " ").split(),
]
CSRF_TRUSTED_ORIGINS = [ONDOL_PUBLIC_URL]

if _public.scheme == "https":
    # Ondol speaks plain HTTP, so a proxy stands in front.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    ALLAUTH_TRUSTED_PROXY_COUNT: int = env.int("ONDOL_PROXY_COUNT", 1)
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
