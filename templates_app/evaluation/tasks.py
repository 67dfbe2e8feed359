"""Beat's ticks. Each task is harmless when it runs twice."""

from datetime import timedelta

from celery import shared_task
from django.conf import settings
from django.utils import timezone

from templates_app.evaluation import worker
from templates_app.evaluation.models import StoredCase, TestRun


@shared_task
def enqueue_due() -> None:
    worker.enqueue_due()


@shared_task
def prune() -> None:
    """Old runs go with their answers, and so do the replaced cases that only they still used."""
    horizon = timezone.now() - timedelta(days=settings.ONDOL_TEST_RETENTION_DAYS)
    for run in TestRun.objects.filter(ended_at__lt=horizon).only("pk"):
        run.delete()
    StoredCase.objects.filter(listed=False, results=None).only("pk").delete()
