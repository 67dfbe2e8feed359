"""Ways to report usage and read statistics."""

import pytest

from templates_app.usage import renders


@pytest.fixture(autouse=True)
def _renders_flushed_by_hand(monkeypatch):
    """No thread writes counts behind a test's back: call `renders.flush()`."""
    monkeypatch.setattr(renders, "_flush_soon", lambda: None)
    yield
    renders._counts.clear()
