"""Celery. The database says what is due, so the broker keeps no results and may be wiped."""

from typing import Any

from .environment import ONDOL_HOME, env, whole_number

CELERY_BEAT_SCHEDULE: dict[str, dict[str, Any]] = {
    # In seconds from beat's start. None has an `expires`, which one clock would set and another read.
    "heartbeat": {"task": "ondol_site.tasks.heartbeat", "schedule": 10},
    "alert": {"task": "templates_app.alerts.tasks.check_alerts", "schedule": 5},
    "guard": {"task": "templates_app.guard.tasks.guard_canaries", "schedule": 1},
    "close the guard's alerts": {"task": "templates_app.guard.tasks.close_alerts", "schedule": 60},
    "expire": {"task": "templates_app.usage.tasks.expire_events", "schedule": 60},
    "price": {"task": "templates_app.usage.tasks.reprice_events", "schedule": 10},
    "warm": {"task": "templates_app.warming.tasks.enqueue_due", "schedule": 3},
    "plan": {"task": "templates_app.warming.tasks.enqueue_planning", "schedule": 5},
    "write off": {"task": "templates_app.warming.tasks.write_off", "schedule": 60},
    "prune the warm log": {"task": "templates_app.warming.tasks.prune", "schedule": 3600},
    "book runs": {"task": "templates_app.serving.tasks.book_abandoned_runs", "schedule": 10},
    "test": {"task": "templates_app.evaluation.tasks.enqueue_due", "schedule": 3},
    "prune test runs": {"task": "templates_app.evaluation.tasks.prune", "schedule": 3600},
    "prune claims": {"task": "templates_app.serving.tasks.prune_claims", "schedule": 600},
}

CELERY_BROKER_URL: str = env.str("CELERY_BROKER_URL", "") or "filesystem://localhost"
if "://" not in CELERY_BROKER_URL:
    raise SystemExit("CELERY_BROKER_URL must be like redis://HOST:6379/0.")
if CELERY_BROKER_URL.startswith("filesystem:"):
    CELERY_BROKER_TRANSPORT = "ondol_site.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {
        "folder": ONDOL_HOME / "broker",
        "polling_interval": 0.1,
    }
    CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
else:
    # A request that queues a task must not hang on a broker that is away.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_retries": 0}

CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_DEFAULT_QUEUE: str = env.str("ONDOL_QUEUE", "") or "ondol"
CELERY_TASK_IGNORE_RESULT = True
# Tasks wait on the network, so threads do as well as processes in a fraction of the memory.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY: int = whole_number("ONDOL_TASK_THREADS", 16)
# No task of ours is acknowledged late, so this only spares the log a warning each time the broker is lost.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_REDIRECT_STDOUTS = False

ONDOL_USAGE_RETENTION_DAYS: int = whole_number("ONDOL_USAGE_RETENTION_DAYS", 90)
ONDOL_TEST_RETENTION_DAYS: int = whole_number("ONDOL_TEST_RETENTION_DAYS", 30)
