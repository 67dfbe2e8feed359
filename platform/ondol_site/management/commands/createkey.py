from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from ondol_site import database
from templates_app.errors import DomainError
from templates_app.teams.keys import create_key
from templates_app.teams.models import Role
from templates_app.teams.teams import ensure_team


class Command(BaseCommand):
    help = "Prints a new API key and nothing else. Sets up the database and the team if needed."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--team", required=True, help="the team's name or slug")
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--name", default="Command line", help="what the team's list of keys calls it")

    def handle(self, *_: Any, team: str, role: str, name: str, **__: Any) -> str:
        database.migrate()
        try:
            return create_key(ensure_team(team), name, role)[1]
        except DomainError as error:
            raise CommandError(error.detail) from None
