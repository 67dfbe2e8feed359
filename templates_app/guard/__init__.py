"""The guard: it ends a canary that is worse than the stable side, and advances one that is healthy.

`watch` looks at each canary and acts. It asks `judgement`, which has `sides` read the calls. The method needs
no database: `cold_starts` takes out what thin traffic costs, `contrast` compares the rest, and `evidence`
says whether a difference is beyond chance. docs/guard.md has the method and its limits.
"""
