"""One module for each API: it reads a request, refuses what the provider refuses, and words the answer."""
