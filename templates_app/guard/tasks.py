from celery import shared_task

from templates_app.concurrency.waiting import lock_for
from templates_app.guard import watch


@shared_task
def guard_canaries() -> None:
    # Checks that overlap are harmless, but a slow one must not gather a crowd.
    if (checking := lock_for("guard_canaries")).acquire(blocking=False):
        try:
            watch.check()
        finally:
            checking.release()


@shared_task
def close_alerts() -> None:
    watch.close_alerts()
