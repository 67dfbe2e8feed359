"""Reads other tools' files, and Ondol's own, into an `Archive`. Nothing here opens a file or a socket."""

DEFAULT_MODEL = "anthropic:claude-sonnet-5-5"
PROMPT_SUFFIXES = (".prompty", ".ondol", ".partial", ".j2", ".jinja", ".jinja2", ".prompt", ".tmpl")
"""Those that a folder is searched for. Its other Markdown, text and JSON files are seldom prompts."""
SUFFIXES = (*PROMPT_SUFFIXES, ".json", ".jsonl", ".txt", ".md")
