from contextlib import contextmanager

from django.db import OperationalError, connection


@contextmanager
def database_away():
    """Every query on this thread fails."""

    def refuse(*args):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(refuse):
        yield
