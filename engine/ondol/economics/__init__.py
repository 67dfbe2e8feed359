"""What caching costs and saves. It is all arithmetic: nothing here calls a provider or reads a database.

`cost` prices one call. For warming, start at `planner`, which chooses a `Policy` for a prefix. `policy` gives
the prefix's prices and the time of its next keep-alive, and `replay` the cost of each policy on past traffic.
`forecast` shows the same comparison to users. `prefix_cache` follows all of each call's prefixes at once.
"""
