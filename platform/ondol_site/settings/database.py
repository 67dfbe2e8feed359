from typing import Any

from ondol_site.home import DATABASE_FILE

from .environment import ONDOL_HOME, env, must_be, whole_number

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
