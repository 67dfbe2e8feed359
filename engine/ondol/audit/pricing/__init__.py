"""The second pass over a log, and the prices that come of it.

`recording` reduces each request to a `RequestRecord` of digests and sizes, with `sent` and `tools` for the
request as it stands. Then `groups` takes one template's records at a time. `conversations` chains them,
`changes` says how often each variable changes, and lint offers a fix. `as_it_is` prices the records as they
were sent, and `replays` under each spec. There `scale` turns bytes into tokens, `prefixes` says where a
spec's prefixes end, and `lifetimes` asks the planner.
"""
