import pytest
from hypothesis import settings

from ondol_site.celery import app as celery_app

# Shared fixtures, one module a topic.
pytest_plugins = [
    "tests.support.simulator",
    "tests.support.browser",
    "tests.support.cast",
    "tests.support.usage",
    "tests.support.charts",
    "tests.support.endpoint",
    "tests.support.server",
    "tests.support.warming",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def eager_tasks(settings):
    """Run Celery tasks in the caller. Without this they are queued, and nothing takes them."""
    settings.CELERY_TASK_ALWAYS_EAGER = settings.CELERY_TASK_EAGER_PROPAGATES = True
    assert celery_app.conf.task_always_eager
