"""Tells a team when its caching has gone wrong, and what has changed.

Start at `watch.check`, which beat runs every few seconds. It has `checks` look at each version's newest
calls, and `explain` gives what they find a cause. `warming_stopped` opens the one alert that is not about
calls. `delivery` then sends a notice to the team's `channels`, as it does for the `changes` that they
subscribe to. `alerts` serves the API and the pages.
"""
