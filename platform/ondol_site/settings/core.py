"""Django itself: the secret, apps, middleware, templates, logging and the database."""

import os
from typing import Any

from ondol import limits
from ondol_site.home import DATABASE_FILE, SECRET_FILE, read_or_create_secrets

from .accounts import ONDOL_OIDC_URL, SINGLE_SIGN_ON_APPS
from .environment import ONDOL_HOME, env, must_be, one_of, whole_number

DEBUG = False

# The first secret signs and encrypts. The others only read, during a rotation.
_secrets = os.environ.get("ONDOL_SECRET_KEY", "").split() or read_or_create_secrets(ONDOL_HOME / SECRET_FILE)
if len(_secrets[0]) < 32:
    raise SystemExit("ONDOL_SECRET_KEY needs 32 or more characters with no space. Try: openssl rand -hex 32")
SECRET_KEY: str = _secrets[0]
SECRET_KEY_FALLBACKS: list[str] = _secrets[1:]

INSTALLED_APPS = [
    "ondol_site",  # before auth, whose `changepassword` it extends
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.forms",
    "frontend",  # before allauth, whose templates it replaces
    "allauth",
    "allauth.account",
    *(SINGLE_SIGN_ON_APPS if ONDOL_OIDC_URL else []),
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "api",
    "templates_app.teams",
    "templates_app.connections",
    "templates_app.library",
    "templates_app.usage",
    "templates_app.alerts",
    "templates_app.warming",
    "templates_app.serving",
    "templates_app.guard",
    "templates_app.evaluation",
]

MIDDLEWARE = [
    "ondol_site.middleware.skip_page_middleware",
    "ondol_site.middleware.explain_unknown_host",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "frontend.csp.content_security_policy",
    "allauth.account.middleware.AccountMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "frontend.navigation.context",
            ],
            "builtins": [
                "django.templatetags.static",
                "frontend.templatetags.components",
                "frontend.templatetags.formats",
            ],
        },
    },
]

FORM_RENDERER = "frontend.forms.FormRenderer"

ROOT_URLCONF = "ondol_site.urls"
WSGI_APPLICATION = "ondol_site.wsgi.application"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES

TIME_ZONE = "UTC"
USE_I18N = False

# Assets are served from where the wheel put them, so there is no collectstatic step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

_level = one_of("ONDOL_LOG_LEVEL", "warning", "debug", "info", "error").upper()
_as_json = one_of("ONDOL_LOG_FORMAT", "text", "json") == "json"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"ondol": {"()": "ondol_site.logs.Formatter", "as_json": _as_json}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ondol"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Libraries stay at WARNING: below it, some of them log headers and bodies.
        **{
            package: {"level": _level}
            for package in ("ondol", "ondol_site", "templates_app", "api", "frontend")
        },
        "django": {"level": "WARNING"},
        # A caller's mistake is told to the caller.
        "django.request": {"level": "ERROR"},
    },
}

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

_database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": ONDOL_HOME / DATABASE_FILE}
if _url := env.str("DATABASE_URL", ""):
    with must_be("DATABASE_URL", "like postgres://USER:PASSWORD@HOST:5432/NAME, with PASSWORD URL-encoded"):
        if not _url.startswith(("postgres://", "postgresql://", "sqlite://")):
            raise ValueError
        _database = env.db_url_config(_url)

if _database["ENGINE"].endswith("sqlite3"):
    _database["ENGINE"] = "ondol_site.backends.sqlite3"
    _database["OPTIONS"] = {
        # A transaction that reads first and writes later would fail at once, whatever the timeout.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        # FULL: what we have acknowledged survives a power cut.
        # A batch of usage touches some 500 pages, so the default 1,000 would checkpoint every other one.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=8000",
    }
else:
    _database["ENGINE"] = "ondol_site.backends.postgresql"
    _database["CONN_HEALTH_CHECKS"] = True
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        # Without these, a query to a machine that has vanished hangs for a quarter of an hour.
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "pool": {
            "min_size": 1,
            "max_size": whole_number("ONDOL_DATABASE_POOL_SIZE", 16),
            # Only the first wait: see the backend.
            "timeout": 0.05,
            # Reconnect when asked. Backing off would leave us cut off long after the server is back.
            "reconnect_timeout": 0,
        },
        **_database.get("OPTIONS", {}),
    }

DATABASES = {"default": _database}
