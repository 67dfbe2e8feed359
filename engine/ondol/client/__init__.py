"""The Python client: local renders, usage reports, and the calls that need the server."""
