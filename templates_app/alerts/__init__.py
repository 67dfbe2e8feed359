"""Watches reported usage, opens and closes alerts, and delivers them."""
