"""Comparing two versions' answers: all of it that needs no database.

`cases` has a test case and its file, which `reading` reads as JSON Lines or, through `tables`, as CSV.
`outputs` says when two answers are the same, `checks` and `judge` whether one passes, and `conclusion` what
the counts of a test run prove. docs/testing.md describes it for users.
"""
