"""Import and export of a team's library.

Start at `exporting` or `importing`. An import hands its parts to `partials`, `templates` and `labels`, and
`pacing` keeps it from holding up other writers. `request_logs` brings templates in from a log of requests.
"""
