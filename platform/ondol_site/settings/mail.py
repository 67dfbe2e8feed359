from urllib.parse import urlsplit

from .environment import env, must_be
from .network import ONDOL_PUBLIC_URL

ONDOL_EMAIL_URL: str = env.str("ONDOL_EMAIL_URL", "")
with must_be("ONDOL_EMAIL_URL", "like smtp+tls://USER:PASSWORD@HOST:587, with PASSWORD URL-encoded"):
    # Not the console backend, which would put reset links in the log.
    vars().update(env.email_url_config(ONDOL_EMAIL_URL or "dummymail://"))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL: str = env.str("ONDOL_EMAIL_FROM", "") or f"ondol@{urlsplit(ONDOL_PUBLIC_URL).hostname}"
