import os

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ondol_site.settings")

app = Celery("ondol")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@signals.setup_logging.connect
def _keep_djangos_logging(**_: object) -> None:
    """Celery sets up logging of its own unless this signal has a receiver."""
