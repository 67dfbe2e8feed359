from django.db import models

from templates_app.connections.models import Connection


class PrefixClaim(models.Model):
    """The word of one `run` to all processes: it is writing this prefix to the provider's cache."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+", db_index=False)
    fingerprint = models.TextField()
    readable_at = models.DateTimeField(help_text="Others wait until then, so a crash holds nobody for long.")
    expires_at = models.DateTimeField(db_index=True, help_text="When the provider may drop the entry.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["connection", "fingerprint"], name="one_claim_a_prefix")
        ]

    def __str__(self) -> str:
        return self.fingerprint
