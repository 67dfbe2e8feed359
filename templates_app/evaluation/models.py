"""Test cases, test runs and their answers. JSON is kept as text: PostgreSQL's jsonb reorders keys."""

from functools import cached_property

import orjson
from django.db import models
from django.utils import timezone

from ondol.evaluation.cases import NAME_LENGTH, Case
from templates_app.library.models import Template


class StoredCase(models.Model):
    """Its content never changes. One that is replaced leaves the list, and stays for earlier runs."""

    template = models.ForeignKey(Template, models.CASCADE, related_name="cases")
    name = models.CharField(max_length=NAME_LENGTH)
    listed = models.BooleanField(default=True)
    source = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="Such as a file's name.")
    added_by = models.TextField()
    added_at = models.DateTimeField(default=timezone.now)
    digest = models.CharField(max_length=32)
    size = models.PositiveIntegerField(help_text="Of the content, in bytes.")
    content = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["template", "name"], condition=models.Q(listed=True), name="one_case_per_name"
            )
        ]

    @cached_property
    def case(self) -> Case:
        return Case(name=self.name, **orjson.loads(self.content))
