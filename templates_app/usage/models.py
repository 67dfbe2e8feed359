"""Times that end in `_ms` are milliseconds since 1970; see `times`."""

from django.db import models

from ondol.tiers import Tier
from templates_app.library.models import LABEL_LENGTH, Template, Version
from templates_app.teams.models import Team

# The token counts that a series copies from its version can be this far from a provider's own.
ESTIMATE_ERROR = 1.35


class Purpose(models.IntegerChoices):
    """Why a call was made or a charge arose. Only live calls are requests, and count in a hit rate."""

    LIVE = 0
    WARM = 1
    STORAGE = 2
    PLAYGROUND = 3
    TEST = 4


class Outcome(models.IntegerChoices):
    """What one event shows by itself. `intake/outcomes.py` decides it, and has an example."""

    HIT = 0, "Read its prefix"
    FIRST_WRITE = 1, "Wrote fixed text that no call had used"
    NEW_VALUE = 2, "Wrote a new value of a variable that changes rarely"
    NEW_SESSION = 3, "Wrote a new value of a session variable"
    NEW_TURN = 4, "Wrote the newest turns of a conversation"
    EXPIRED = 5, "Wrote after a gap longer than the TTL"
    BURST = 6, "Wrote before the first write had answered"
    LIKELY_BURST = 7, "Wrote soon after the first write, which may not have answered"
    TOGETHER = 8, "Wrote soon after the first write, with too little timing to tell why"
    REWRITE = 9, "Wrote what should have been cached"
    OVERRUN = 10, "Wrote past its prefix"
    IGNORED = 11, "Was marked, but neither read nor wrote"
    MISS = 12, "Read nothing, and need not have written"
    COLD_MISS = 13, "The same, after a pause"
    OFF = 14, "Was rendered with no marker"
    SHORT = 15, "Was shorter than the model's minimum, tail and all"
    HISTORY_CHANGED = 16, "Did not begin with the request that it continues"
    TURN_REPLACED = 17, "The same, but only the last turn came back in other words"
    HISTORY_MISSED = 18, "Wrote earlier turns again"
    UNREPORTED = 19, "Has no cache counts"
    UNCLASSIFIED = 20, "Was not compared with the version's prefixes"
    CHARGE = 21, "A cost with no usage, such as an explicit cache's rent"
    LOST = 22, "A call that may have been billed, and gave no usage"
    STEPS_UNCACHED = 23, "Paid for an agent's earlier steps in full"
    TOOLS_REORDERED = 24, "Missed, and had an earlier call's tools in another order"
    TEXT_IN_FRONT = 25, "Missed, and had new text in front of the template's"
    UNMARKED = 26, "Went out as a framework built it, since Ondol could not be asked to mark it"


WARMING = frozenset({Purpose.WARM, Purpose.STORAGE})
WITHOUT_USAGE = frozenset({Outcome.CHARGE, Outcome.LOST})
UNCOUNTED = WITHOUT_USAGE | {Outcome.UNREPORTED, Outcome.UNCLASSIFIED}
# The write that fills a cold cache, and the writes that may have raced it.
COLD_WRITES = frozenset({Outcome.FIRST_WRITE, Outcome.NEW_VALUE, Outcome.NEW_SESSION, Outcome.EXPIRED})
BURSTS = frozenset({Outcome.BURST, Outcome.LIKELY_BURST, Outcome.TOGETHER})
# Outcomes of a conversation's calls that did not read all of its earlier turns.
LOST_TURNS = frozenset(
    {Outcome.HISTORY_CHANGED, Outcome.TURN_REPLACED, Outcome.HISTORY_MISSED, Outcome.STEPS_UNCACHED}
)
# Outcomes whose read and written tokens add up to the call's prefix.
SHOWS_PREFIX = frozenset(outcome for outcome in Outcome if outcome <= Outcome.REWRITE)


class Series(models.Model):
    """One version, sent to one model under one label. Events and roll-ups hang from it."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="+")
    template = models.ForeignKey(Template, models.CASCADE, related_name="+")
    version = models.ForeignKey(Version, models.CASCADE, related_name="+", db_index=False)
    model = models.CharField(max_length=220)
    label = models.CharField(max_length=LABEL_LENGTH, blank=True)
    # Copied from the version, whose row is bulky. Token counts here are estimates.
    number = models.PositiveIntegerField()
    fixed_tokens = models.PositiveIntegerField(help_text="Up to the first breakpoint.")
    cacheable_tokens = models.PositiveIntegerField(help_text="Up to the last breakpoint.")
    stranded_tokens = models.PositiveIntegerField()
    tail_tokens = models.PositiveIntegerField(help_text="After the last breakpoint, as far as examples tell.")
    last_tier = models.SmallIntegerField(null=True, help_text="Of the last breakpoint, if there is one.")
    ttl = models.TextField(help_text="The spec's `cache.ttl`.")
    has_tail = models.BooleanField(help_text="Whether a variable changes with each request.")
    has_steps = models.BooleanField(help_text="Whether it is an agent: it has tools, and ends in messages.")
    # Learnt from usage.
    shown_tokens = models.BigIntegerField(null=True, help_text="The prefix, as a marked call last showed it.")
    fingerprint = models.TextField(blank=True, help_text="Of the first breakpoint, if it ends fixed text.")
    renders = models.TextField(blank=True, help_text="The seals of a few renders that were reported last.")
    first_ms = models.BigIntegerField(null=True, help_text="The oldest live call.")
    last_ms = models.BigIntegerField(null=True, help_text="The newest live call.")
    newest_ms = models.BigIntegerField(default=0, help_text="The newest event of any kind.")
    requests = models.BigIntegerField(default=0, help_text="Live calls that had cache counts.")
    input_tokens = models.BigIntegerField(default=0)
    read_tokens = models.BigIntegerField(default=0)
    opening_hit_rate = models.FloatField(null=True, help_text="Of its first calls.")
    difference = models.SmallIntegerField(null=True, help_text="See `differences`.")
    readable_ms = models.BigIntegerField(null=True, help_text="The newest live call that had no difference.")
    # Of its raw events.
    setups = models.TextField(blank=True, help_text="See `setups`.")
    stored = models.BigIntegerField(default=0, help_text="Events of any kind, ever.")
    oldest_ms = models.BigIntegerField(null=True, db_index=True, help_text="The oldest raw event.")
    reprice_before_ms = models.BigIntegerField(null=True, help_text="Older events have outdated prices.")
    upgraded_ms = models.BigIntegerField(
        null=True, help_text="The newest event with a key of the first release."
    )

    class Meta:
        verbose_name_plural = "series"
        constraints = [models.UniqueConstraint(fields=["version", "model", "label"], name="one_series")]

    @property
    def is_conversation(self) -> bool:
        """If so, its prefix is mostly values, whose length the version does not tell."""
        return (self.last_tier or 0) >= Tier.SESSION


class Event(models.Model):
    """A call or a charge. Null counts were not reported, and null costs are unknown.

    The widest columns come first, since PostgreSQL would pad each that follows a narrower one.
    """

    # With no constraint, which would cost a look-up for each row. Writers hold the team's lock instead.
    series = models.ForeignKey(
        Series, models.CASCADE, related_name="events", db_index=False, db_constraint=False
    )
    at_ms = models.BigIntegerField()
    latency_ms = models.FloatField(null=True)
    cost_usd = models.FloatField(null=True)
    uncached_usd = models.FloatField(null=True, help_text="The cost with no cache.")
    floor_usd = models.FloatField(null=True, help_text="The cost had all the input been read.")
    break_even = models.FloatField(null=True, help_text="The share of the prefix to read for no loss.")
    input_tokens = models.IntegerField(help_text="Cached tokens included.")
    read_tokens = models.IntegerField(null=True)
    write_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField()
    number = models.IntegerField(help_text="Orders the events of one series and millisecond.")
    pause_s = models.IntegerField(null=True, help_text="Since the conversation's previous render.")
    purpose = models.SmallIntegerField()
    outcome = models.SmallIntegerField()
    draw = models.SmallIntegerField(null=True, help_text="What chose its side, if its label had a canary.")
    at_least = models.BooleanField(help_text="The cost leaves out a charge that cannot be known.")
    billed_only = models.BooleanField(help_text="The cost was stated, and no list price is known.")
    key = models.BinaryField(primary_key=True, help_text="See `event_keys`.")
    setup = models.TextField(help_text="See `setups`.")
    rarely_fingerprint = models.BinaryField(null=True)
    session_fingerprint = models.BinaryField(null=True)
    details = models.TextField(blank=True, help_text="What else it takes to price the call again.")

    class Meta:
        indexes = [models.Index(fields=["series", "at_ms"], name="event_by_time")]


class Rollup(models.Model):
    """The sums of a series' events of one purpose and outcome, over one span of time. See `rollups`."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="+", db_index=False)
    width_ms = models.IntegerField()
    start_ms = models.BigIntegerField()
    purpose = models.SmallIntegerField()
    outcome = models.SmallIntegerField()
    requests = models.BigIntegerField()
    hits = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    read_tokens = models.BigIntegerField()
    write_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    with_writes = models.BigIntegerField()
    priced = models.BigIntegerField()
    at_least = models.BigIntegerField()
    billed_only = models.BigIntegerField()
    cost_usd = models.FloatField()
    uncached_usd = models.FloatField()
    floor_usd = models.FloatField()
    break_even = models.FloatField()
    timed_hits = models.BigIntegerField()
    hit_latency_ms = models.FloatField()
    timed_misses = models.BigIntegerField()
    miss_latency_ms = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["series", "width_ms", "start_ms", "purpose", "outcome"], name="one_rollup"
            )
        ]


class Prefix(models.Model):
    """When a fingerprint was in the provider's cache, as far as reports tell. See `timeline`."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    fingerprint = models.TextField()
    tokens = models.BigIntegerField(null=True)
    called_ms = models.BigIntegerField(null=True, help_text="The newest live call that kept it warm.")
    until_ms = models.BigIntegerField(db_index=True, help_text="By when it had left the cache.")
    intervals = models.TextField()

    class Meta:
        verbose_name_plural = "prefixes"
        constraints = [models.UniqueConstraint(fields=["team", "fingerprint"], name="one_prefix")]


class RenderCount(models.Model):
    """Renders in one quarter of an hour."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="+", db_index=False)
    start_ms = models.BigIntegerField()
    renders = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "start_ms"], name="one_render_count")]


class PriceList(models.Model):
    """The prices that a team's raw events have, or are getting. Its row is also the team's lock on usage."""

    team = models.OneToOneField(Team, models.CASCADE, primary_key=True, related_name="+")
    edition = models.CharField(max_length=64)
    stock_edition = models.CharField(max_length=64)
    overrides = models.JSONField(default=list)
