"""Writes many rows the fastest way that each database has. The ORM's bulk calls take several times as long.

PostgreSQL would plan a statement for each row, so it gets all of them in one.
"""

from collections.abc import Sequence, Sized
from typing import Any

import orjson
from django.db import connection

Rows = Sequence[Sequence[Any]]


def insert(table: str, columns: Sequence[str], rows: Rows) -> None:
    into = f"{table} ({', '.join(columns)})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {into} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            cursor.executemany(f"INSERT INTO {into} VALUES ({placeholders(columns)})", rows)


def upsert(table: str, keys: Sequence[str], values: Sequence[str], rows: Rows) -> None:
    """Each row has its `keys`, which are unique together, and then its `values`."""
    columns = [*keys, *values]
    names, changes = ", ".join(columns), ", ".join(f"{name} = excluded.{name}" for name in values)
    sql = f"INSERT INTO {table} ({names}) {{}} ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changes}"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(sql.format(f"SELECT {names} FROM {_records(table)}"), [_json(columns, rows)])
        else:
            cursor.executemany(sql.format(f"VALUES ({placeholders(columns)})"), rows)


def update(table: str, values: Sequence[str], rows: Rows) -> None:
    """Each row has its `values`, and then its id."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            changes = ", ".join(f"{name} = new.{name}" for name in values)
            sql = f"UPDATE {table} SET {changes} FROM {_records(table)} AS new WHERE {table}.id = new.id"
            cursor.execute(sql, [_json([*values, "id"], rows)])
        else:
            changes = ", ".join(f"{name} = %s" for name in values)
            cursor.executemany(f"UPDATE {table} SET {changes} WHERE id = %s", rows)


def placeholders(items: Sized) -> str:
    return ", ".join(["%s"] * len(items))


def _records(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %s)"


def _json(columns: Sequence[str], rows: Rows) -> str:
    return orjson.dumps([dict(zip(columns, row, strict=True)) for row in rows]).decode()
