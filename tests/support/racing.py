"""Real writers at the same moment. Tests that use this need `transactional_db`."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from ondol.errors import OndolError


def race(*calls):
    """Starts each call on its own thread and connection. Gives their results, or their errors' codes."""
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call()
        except OndolError as error:
            return error.code
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
