"""Puts a render's breakpoints into a request that a framework built around the render's text.

Start at `marker.py`. It has `borders.py` find the text, lets `PendingRequest` decide where prefixes end, as
in any render, and has `markers.py` write those beside the framework's own. `changes.py` compares the request
with earlier ones, to name what broke a prefix.
"""

from ondol.rendering.marking.marker import Marked, marker_for, model_name_of

__all__ = ["Marked", "marker_for", "model_name_of"]
