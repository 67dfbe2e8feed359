from celery import shared_task

from templates_app.usage import repricing, retention

# Each run is short, so that it never holds up warming or alerts on a lone worker.
RUN_SECONDS = 5.0


@shared_task
def expire_events() -> None:
    retention.expire(RUN_SECONDS)


@shared_task
def reprice_events() -> None:
    repricing.catch_up(RUN_SECONDS)
