import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("connections", "0001_initial"),
        ("library", "0001_initial"),
        ("teams", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="TemplatePlan",
            fields=[
                (
                    "template",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="library.template",
                    ),
                ),
                (
                    "keep_alives",
                    models.PositiveSmallIntegerField(help_text="Replaces the planner's cap.", null=True),
                ),
                (
                    "resumed_at",
                    models.DateTimeField(help_text="Earlier misses do not stop pings.", null=True),
                ),
                ("basis", models.TextField(blank=True)),
                ("planned_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(max_length=220)),
                (
                    "tier",
                    models.PositiveSmallIntegerField(
                        choices=[(0, "fixed"), (1, "rarely"), (2, "session"), (3, "history"), (4, "request")]
                    ),
                ),
                ("fingerprint", models.TextField()),
                (
                    "values_index",
                    models.PositiveSmallIntegerField(help_text="Its place in `warm_values`.", null=True),
                ),
                ("ttl", models.TextField()),
                ("keep_alives", models.PositiveSmallIntegerField()),
                ("reason", models.TextField()),
                (
                    "tended",
                    models.BooleanField(
                        help_text="Whether beat pings it, or holds an explicit cache for it."
                    ),
                ),
                (
                    "used_ms",
                    models.BigIntegerField(default=0, help_text="The newest live call that beat has seen."),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        db_index=True, help_text="Null until the next live call.", null=True
                    ),
                ),
                ("problem", models.TextField(blank=True, help_text="Why the last call did not go through.")),
                (
                    "connection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="connections.connection",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="library.version"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "entries",
            },
        ),
        migrations.CreateModel(
            name="WarmCall",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("template_name", models.TextField()),
                ("version_number", models.PositiveIntegerField()),
                ("connection_name", models.TextField()),
                ("model", models.TextField()),
                ("fingerprint", models.TextField(help_text="Of the last breakpoint.")),
                (
                    "first_fingerprint",
                    models.TextField(help_text="Of the first breakpoint, which the call renews too."),
                ),
                ("ttl", models.TextField(blank=True)),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("promotion", "Promotion"),
                            ("request", "Request"),
                            ("schedule", "Schedule"),
                            ("keep_alive", "Keep-alive"),
                            ("run", "Run"),
                            ("probe", "Probe"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("sending", "Sending"),
                            ("read", "Read"),
                            ("written", "Written"),
                            ("not_cached", "Not Cached"),
                            ("sent", "Sent, with no word on the cache"),
                            ("created", "Explicit cache created"),
                            ("extended", "Explicit cache extended"),
                            ("failed", "Failed"),
                        ],
                        default="sending",
                        max_length=10,
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("latency_ms", models.PositiveIntegerField(null=True)),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("read_tokens", models.BigIntegerField(null=True)),
                ("write_tokens", models.BigIntegerField(null=True)),
                ("cost_usd", models.FloatField(null=True)),
                (
                    "held_usd",
                    models.FloatField(
                        help_text="Counts against the budget: the cost, or else the most it can be."
                    ),
                ),
                ("error_code", models.TextField(blank=True)),
                ("detail", models.TextField(blank=True)),
                (
                    "retry_at",
                    models.DateTimeField(
                        help_text="Set if the call failed and may be tried again.", null=True
                    ),
                ),
                (
                    "quiet_until",
                    models.DateTimeField(help_text="The provider's retry-after, for every call.", null=True),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="connections.connection",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="teams.team",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="library.version",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ExplicitCache",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "account",
                    models.TextField(help_text="A hash of the address and key that it was made with."),
                ),
                ("fingerprint", models.TextField()),
                ("name", models.TextField(blank=True)),
                ("tokens", models.BigIntegerField(null=True)),
                (
                    "expires_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Never later than the provider's."
                    ),
                ),
                (
                    "usable_until",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, help_text="Named until then."
                    ),
                ),
                (
                    "claimed_until",
                    models.DateTimeField(help_text="A process is creating or extending it.", null=True),
                ),
                ("retry_at", models.DateTimeField(null=True)),
                (
                    "check_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When to ask whether it still exists."
                    ),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="connections.connection",
                    ),
                ),
                ("templates", models.ManyToManyField(related_name="+", to="library.template")),
                (
                    "unanswered",
                    models.ForeignKey(
                        help_text="A create that may have succeeded.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="warming.warmcall",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="WarmUp",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("promotion", "Promotion"),
                            ("request", "Request"),
                            ("schedule", "Schedule"),
                            ("keep_alive", "Keep-alive"),
                            ("run", "Run"),
                            ("probe", "Probe"),
                        ],
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "due_at",
                    models.DateTimeField(db_index=True, help_text="Null once it has ended.", null=True),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("prefixes_done", models.PositiveSmallIntegerField(default=0)),
                ("result", models.JSONField(default=dict, help_text="A WarmResult, so far.")),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="connections.connection",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="library.version"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("label", models.CharField(max_length=64)),
                ("cron", models.CharField(max_length=100)),
                ("timezone", models.CharField(max_length=64)),
                ("next_at", models.DateTimeField(db_index=True, null=True)),
                ("last_at", models.DateTimeField(null=True)),
                (
                    "last_problem",
                    models.TextField(blank=True, help_text="Why the last warm-up could not be queued."),
                ),
                ("created_by", models.TextField()),
                (
                    "template",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="warm_schedules",
                        to="library.template",
                    ),
                ),
                (
                    "last_warm_up",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="warming.warmup",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model", models.CharField(max_length=220)),
                (
                    "tier",
                    models.PositiveSmallIntegerField(
                        choices=[(0, "fixed"), (1, "rarely"), (2, "session"), (3, "history"), (4, "request")]
                    ),
                ),
                ("fingerprint", models.TextField(blank=True)),
                ("ttl", models.TextField()),
                ("keep_alives", models.PositiveSmallIntegerField()),
                ("reason", models.TextField()),
                (
                    "template",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="library.template",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("template", "model", "tier", "fingerprint"), name="one_decision"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="warmcall",
            index=models.Index(fields=["team", "at", "held_usd"], name="warm_call_by_time"),
        ),
        migrations.AddIndex(
            model_name="warmcall",
            index=models.Index(fields=["fingerprint", "at"], name="warm_call_by_prefix"),
        ),
        migrations.AddIndex(
            model_name="warmcall",
            index=models.Index(fields=["first_fingerprint", "at"], name="warm_call_by_first_prefix"),
        ),
        migrations.AddIndex(
            model_name="warmcall",
            index=models.Index(fields=["connection", "quiet_until"], name="warm_call_by_connection"),
        ),
        migrations.AddIndex(
            model_name="warmcall",
            index=models.Index(
                condition=models.Q(("state", "sending")), fields=["at"], name="warm_call_under_way"
            ),
        ),
        migrations.AddConstraint(
            model_name="explicitcache",
            constraint=models.UniqueConstraint(
                fields=("connection", "account", "fingerprint"), name="one_explicit_cache"
            ),
        ),
    ]
