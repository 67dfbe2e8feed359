"""`ondol-server`, also run as manage.py."""

import os

import django
from django.core.management import execute_from_command_line

from ondol_site.processes import memory


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "ondol_site.settings"
    with memory.loading():
        django.setup()
    execute_from_command_line()
