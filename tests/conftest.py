import gc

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
    "tests.support.notices",
    "tests.support.server",
    "tests.support.warming",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# With every SDK loaded, the garbage collector's default took a quarter of the tests' processor time.
gc.set_threshold(50_000)

# Plain SQL and locks. The API fuzzer and `test_access` also reach every call and page.
ON_BOTH_DATABASES = (
    "tests/api/test_erasure.py",
    "tests/api/test_transfer.py",
    "tests/faults/",
    "tests/templates_app/alerts/test_watch.py",
    "tests/templates_app/concurrency/",
    "tests/templates_app/teams/",
    "tests/templates_app/usage/",
    "tests/test_access.py",
)
# These start processes, on a database of their own.
PROCESSES_ON_BOTH_DATABASES = (
    "tests/faults/test_cluster.py",
    "tests/faults/test_runs.py",
    "tests/platform/test_backups.py::test_a_backup_restores",
    "tests/platform/test_serve.py::test_createkey",
    "tests/upgrade/",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "postgres: `make test-postgres` runs it too")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """PostgreSQL also gets each test that commits, as races do, and each that SQLite's run leaves to it."""
    for item in items:
        commits = "transactional_db" in item.fixturenames or any(
            mark.kwargs.get("transaction") for mark in item.iter_markers("django_db")
        )
        left = any("test-postgres" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif"))
        has_database = "db" in item.fixturenames or item.get_closest_marker("django_db")
        listed = ON_BOTH_DATABASES if has_database else PROCESSES_ON_BOTH_DATABASES
        if commits or left or item.nodeid.startswith(listed):
            item.add_marker("postgres")


def pytest_collection_finish():
    gc.freeze()  # What is imported by now stays, so no collection need look at it again.


@pytest.fixture
def eager_tasks(settings):
    """Run Celery tasks in the caller. Without this they are queued, and nothing takes them."""
    settings.CELERY_TASK_ALWAYS_EAGER = settings.CELERY_TASK_EAGER_PROPAGATES = True
    assert celery_app.conf.task_always_eager
