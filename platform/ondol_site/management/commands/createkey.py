from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from ondol_site import database
from templates_app.errors import DomainError
from templates_app.teams.keys import create_key
from templates_app.teams.models import Role, Team
from templates_app.teams.teams import ensure_team


class Command(BaseCommand):
    help = "Prints a new API key and nothing else. Sets up the database and the team if needed."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--team", required=True, help="the team's slug, or else its name")
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--name", default="Command line", help="what the team's list of keys calls it")

    def handle(self, *_: Any, team: str, role: str, name: str, **__: Any) -> str:
        database.migrate()
        try:
            actor = ensure_team(team)
            token = create_key(actor, name, role)[1]
        except DomainError as error:
            raise CommandError(error.detail) from None
        namesakes = Team.objects.filter(name__iexact=team.strip()).exclude(pk=actor.team.pk)
        if slugs := ", ".join(namesakes.order_by("slug").values_list("slug", flat=True)):
            self.stderr.write(
                f"The key is for the team at /t/{actor.team.slug}/. Others of that name: {slugs}."
            )
        return token
