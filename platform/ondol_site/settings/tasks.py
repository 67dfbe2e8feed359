"""Celery. The database says what is due, so the broker keeps no results and may be wiped."""

from typing import Any

from .environment import ONDOL_HOME, env

CELERY_BEAT_SCHEDULE: dict[str, dict[str, Any]] = {
    # "name": {"task": "templates_app.APP.tasks.NAME", "schedule": SECONDS, "options": {"expires": SECONDS}},
}

CELERY_BROKER_URL: str = env.str("CELERY_BROKER_URL", "") or "filesystem://localhost"
if CELERY_BROKER_URL.startswith("filesystem:"):
    _folder = ONDOL_HOME / "broker"
    _folder.mkdir(exist_ok=True)
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(_folder),
        "data_folder_out": str(_folder),
        "control_folder": str(_folder),
        "polling_interval": 0.1,
    }

CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
