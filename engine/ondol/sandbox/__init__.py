"""The one place where templates run: on plain data, within a budget of time and memory."""
