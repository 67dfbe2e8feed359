import pytest

from ondol.simulator import Clock, Simulator


@pytest.fixture
def sim():
    """With no socket."""
    return Simulator(clock=Clock(1_800_000_000, frozen=True), implicit_hit_rate=1)
