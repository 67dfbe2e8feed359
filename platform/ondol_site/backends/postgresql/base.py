"""Django's PostgreSQL backend, made to tell a server that is away from a pool that is busy.

The pool answers both by waiting out its time-out, which would stall renders all through an outage.
"""

import time
from contextlib import suppress
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

BUSY_POOL_SECONDS = 3.0
# A crowd at a busy pool must not become a crowd of new connections.
_TRUST_SECONDS = 0.25


class DatabaseWrapper(base.DatabaseWrapper):
    _answered_at = float("-inf")

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        with suppress(PoolTimeout):
            return super().get_new_connection(conn_params)
        if time.monotonic() - DatabaseWrapper._answered_at > _TRUST_SECONDS:
            psycopg.connect(**conn_params).close()
            DatabaseWrapper._answered_at = time.monotonic()
        # After a restart all are broken, and the pool would sleep ever longer between trying each.
        self.pool.check()
        return self.pool.getconn(BUSY_POOL_SECONDS)
