from celery import shared_task

from templates_app.alerts import delivery, watch


@shared_task
def check_alerts() -> None:
    watch.check()
    for delivery_id in list(delivery.due().values_list("pk", flat=True)):
        deliver_notice.delay(delivery_id)


@shared_task
def deliver_notice(delivery_id: int) -> None:
    delivery.deliver(delivery_id)
