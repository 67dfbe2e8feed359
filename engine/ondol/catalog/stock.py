"""The stock catalog: the data files, and what they say of one id."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from ondol.catalog.model import Model
from ondol.jsontext import Json


@cache
def _read(name: str) -> Json:
    return tomllib.loads((files("ondol.catalog") / "data" / f"{name}.toml").read_text(encoding="utf-8"))


def dialect_data(dialect: str) -> Json:
    data: Json = _read("dialects")["dialects"].get(dialect, {})
    return data


@cache
def _rows() -> dict[tuple[str, str], Json]:
    return {
        (dialect, model_id): row | row.get("in", {}).get(dialect, {}) | {"stock_id": model_id}
        for row in _read("models")["models"]
        for dialect in row["dialects"]
        for model_id in row["ids"]
    }


def names() -> list[str]:
    return [
        f"{dialect}:{row.get('listed_as', {}).get(dialect, '{}').format(model_id)}"
        for (dialect, model_id), row in _rows().items()
    ]


def find_row(dialect: str, model_id: str) -> Json | None:
    match = re.fullmatch(dialect_data(dialect).get("id_pattern", "(?P<id>.+)"), model_id)
    if match is None:
        return None
    # The first try keeps a suffix that is part of the catalog's own id, such as `-preview`.
    return _rows().get((dialect, model_id[match.start("id") :])) or _rows().get((dialect, match["id"]))


def build_model(dialect: str, model_id: str, row: Json | None, changes: Json) -> Model:
    """Layer the dialect's facts, the model's row and a team's changes."""
    shared = dialect_data(dialect)
    fields = {"markers": False, "ttls": (), "min_tokens": None} | shared.get("any", {})
    own = (row or shared.get("unknown", {})) | changes
    if own.get("markers"):
        fields |= shared["marked"] | {"idle_ttl": None}
    fields |= own
    if not (fields["markers"] or fields.get("explicit_cache")):
        fields["ttls"] = ()
    elif not fields["ttls"]:
        fields["ttls"] = shared["explicit_ttls"]
    for renewed in ("renewed_by_read", "renewed_by_warm"):
        fields[renewed] = [ttl for ttl in fields.get(renewed, ()) if ttl in fields["ttls"]]
    fields["unconfirmed"] = [name for name in fields.get("unconfirmed", ()) if name not in changes]
    return Model.from_json(fields | {"dialect": dialect, "id": model_id, "known": bool(row)})
