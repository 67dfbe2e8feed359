"""Reported usage: its events, their roll-ups, and the statistics read from both."""
