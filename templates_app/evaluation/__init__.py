"""Test cases, and test runs that send them through two versions and compare the answers.

This is the one place that stores variables' values and a model's output, and only because a person asked.
`cases` keeps them. `runs` starts and stops a test run, after `sides` has chosen what it sends and `estimates`
has priced it. The `worker` hands each case to `answering`, `senders` makes the calls, and `reports` sums up.
"""
