"""The processes of a running server, and what keeps them alive."""
