"""Django's SQLite backend, with a pool.

A connection holds megabytes of pages and statements, so one for each of the server's threads makes memory
creep up for hours. Opening one for each request parses the schema every time.
"""

from collections import defaultdict
from sqlite3 import Connection, Cursor
from typing import Any
from weakref import WeakSet

from django.db.backends.sqlite3 import base

IDLE_CONNECTIONS = 4

# By file. The last one in goes out first, since its cache is the warmest.
_idle: defaultdict[str, list[Connection]] = defaultdict(list)


class DatabaseWrapper(base.DatabaseWrapper):
    _pool: list[Connection]
    _cursors: WeakSet[Cursor]

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._pool = _idle[str(conn_params["database"])]
        self._cursors = WeakSet()
        try:
            return self._pool.pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> Any:
        cursor = super().create_cursor(name)
        self._cursors.add(cursor)
        return cursor

    def _close(self) -> None:
        # One that is half read would pin the next user to its snapshot, and fail their writes.
        for cursor in self._cursors:
            cursor.close()
        if self.in_atomic_block or self.connection.in_transaction or len(self._pool) >= IDLE_CONNECTIONS:
            self.connection.close()
        else:
            self._pool.append(self.connection)

    def close_pool(self) -> None:
        for pool in _idle.values():
            while pool:
                pool.pop().close()
