"""`ondol export`."""

from pathlib import Path

import click

from ondol.client.http import Api
from ondol.errors import OndolError
from ondol.jsontext import Json


def export_to(file: Path, query: Json) -> None:
    if not file.parent.is_dir():
        raise OndolError("invalid", f"There is no folder `{file.parent}`.")
    with Api() as api, api.streamed("GET", "export", query=query) as response:
        data = response.read()
    if not data.endswith(b"\n]}\n"):
        raise OndolError("broke_off", "The export broke off, so nothing was written.")
    with click.open_file(file, "wb", atomic=str(file) != "-") as out:
        out.write(data)
