"""A few of the canaries that `benchmarks/guard.py` plays a thousand of."""

from random import Random

import pytest

from benchmarks.guard import harmful_kinds, healthy_kinds, mixed_kind
from tests.support.canary_replay import Replay


@pytest.mark.parametrize(
    "kind",
    [
        "Very sparse, on another model",
        "200 sticky users",
        "2,000 tenants",
        "Agent loops",
        "Best effort, 8 machines, tenants",
        "Fan-outs, late reports",
        "Outages, old clients",
    ],
)
def test_a_healthy_canary_goes_on(admin, kind):
    played = Replay(admin, "topics", *healthy_kinds([])[kind], seed=1, growth=0.4).play(20, most_calls=600)
    assert played.calls >= 30
    assert played.canary.state == "running"


@pytest.mark.parametrize("kind", ["The same, a call every 2 minutes", "The same, 200 sticky users"])
def test_a_model_swap_ends_within_60_calls_on_other_traffic_too(admin, kind):
    played = Replay(admin, "topics", *harmful_kinds()[kind], seed=1, growth=0.2).play(10)
    assert played.calls <= 60
    assert played.canary.cause == "model_changed"


def test_misses_that_a_thin_stable_side_has_excused_are_not_held_against_a_large_canary(admin):
    kind = healthy_kinds([])["Best effort, 60% hits"]
    assert Replay(admin, "topics", *kind, seed=426, growth=0.15).play(90, 2000).canary.state == "running"


@pytest.mark.parametrize(
    ("seed", "percent"), [(727, 90), (10195, 10)], ids=["parallel cold calls", "tenants left unmarked"]
)
def test_mixed_traffic_that_is_hard_to_judge_ends_no_healthy_canary(admin, seed, percent):
    replay = Replay(admin, "topics", *mixed_kind(Random(seed)), seed, growth=0.15)
    assert replay.play(percent, 2000).canary.state == "running"
