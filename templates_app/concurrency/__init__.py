"""How threads, teams and processes share a server. The domain above starts no thread and makes no lock.

Start with `fair_share`, the one rule by which teams share a process. `admission` applies it to the calls of a
web process, and `jobs` to the tasks of a worker. `waiting` is how code waits without holding others up.

`team_cache` keeps what a process has loaded of each team, and explains the lease that keeps it fresh.
`caches` has the simpler caches. `claims` lets one process of many work on a row. `background` writes to the
database off the request's thread, and `group_commit` lets requests share a transaction.
`processes` moves long computation out of the web process.
"""
