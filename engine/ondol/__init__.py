"""Ondol: prompt templates that keep LLM prompt caches warm."""
