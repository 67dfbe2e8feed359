from typing import Any

from django.apps import AppConfig
from django.core.management import call_command
from django.db.models.signals import post_migrate


class TeamsConfig(AppConfig):
    name = "templates_app.teams"

    def ready(self) -> None:
        post_migrate.connect(_create_rate_limit_table, sender=self)


def _create_rate_limit_table(using: str, **kwargs: Any) -> None:
    """Sign-in attempts are counted in Django's database cache, whose table no migration makes."""
    call_command("createcachetable", database=using, verbosity=0)
