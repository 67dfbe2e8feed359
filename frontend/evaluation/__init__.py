"""What the pages of tests work out: the form that starts a run, and a case as it is shown."""
