# Imported first, so that every @shared_task binds to our Celery app.
from ondol_site.celery import app as celery_app

__all__ = ["celery_app"]
