"""Reads other tools' files, and Ondol's own, into an `Archive`. Nothing here opens a file or a socket."""

DEFAULT_MODEL = "anthropic:claude-sonnet-5-5"
JSON_SUFFIXES = (".json", ".jsonl")
TEXT_SUFFIXES = (".j2", ".jinja", ".jinja2", ".txt", ".md", ".prompt", ".tmpl")
SUFFIXES = (".prompty", ".ondol", ".partial", *JSON_SUFFIXES, *TEXT_SUFFIXES)
