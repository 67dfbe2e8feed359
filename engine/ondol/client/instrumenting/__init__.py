"""Marks and records the provider calls that a framework makes with a render's text.

`libraries.py` wraps each HTTP library's way of sending. For a provider's call, `calls.py` has `index.py` find
the render whose text is in the body, and has the engine mark it. `answers.py` reads the usage as the answer
passes, and `observed.py` keeps `record` from counting it again. `sample.py` writes calls to a file, if asked.
"""
