"""Templates and partials as text files. docs/cli.md describes the format."""
