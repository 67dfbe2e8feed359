from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from ondol_site.backups import back_up


class Command(BaseCommand):
    help = "Copies the SQLite database and the secret into a new folder. The server may be running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)

    def handle(self, *_: Any, folder: Path, **__: Any) -> str:
        try:
            back_up(folder)
        except OSError as error:
            raise CommandError(f"Cannot write {folder}: {error.strerror}.") from None
        return f"Backed up to {folder}. It holds the secret to your provider keys: keep it private."
