"""A team with simulated history, for newcomers who have no provider key."""
