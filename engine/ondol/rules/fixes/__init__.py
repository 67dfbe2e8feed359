"""Ways to get more of a prompt cached. They are offered, and never applied by Ondol itself."""

from ondol.rules.fixes.offers import fixes_for

__all__ = ["fixes_for"]
