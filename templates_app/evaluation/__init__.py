"""Test cases, and test runs that send them through two versions and compare the answers.

This is the one place that stores variables' values and a model's output, and only because a person asked.
`cases` keeps them. `test_runs` starts and stops a run, whose `sides` it chooses and `estimates` prices. A
worker takes it up in `worker`, `answering` does one case, `spending` makes each call, and `reports` sums up.
"""
