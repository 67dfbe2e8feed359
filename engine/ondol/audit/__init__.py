"""From a log of requests to the templates behind it, and what caching them would save.

The log is read twice and never held in memory. `logs` reads it. In the first pass, `recovery` finds the
templates. In the second, each request is matched to its template, measured and priced.
"""
