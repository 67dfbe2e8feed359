"""What the editor and the playground work out on the server."""
