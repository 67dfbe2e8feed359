"""Ways to get more of a prompt cached. They are offered, and never applied by Ondol itself.

Nothing after the first per-request variable can be cached, so a fix gets that variable out of the way of
the long text behind it. A variable with a label of its own is moved. One inside a sentence leaves a
reference behind::

    Post: {{ post }}                  (long rules)
    (long rules)                 ->   Post: {{ post }}

    Classify {{ post }} by            Classify <post/> by
    (long rules)                 ->   (long rules)
                                      <post>{{ post }}</post>

Other fixes change no text: they declare the variable `rarely`, or make it a constant. Unless the variable is
a switch, only the author knows whether that is true, so those fixes are questions and come last.

Start at `offers.fixes_for`, which compiles and measures each candidate. `units` finds what is in the way,
`blocks` the lines that go with it, `cuts` takes them out, and `rearrange` puts them at the end. `switches`
and `partials` prepare a spec for that. These edit the author's text, and give up where a value could change.
Then `slices` takes over, which works on the syntax tree and has `unparse` write it as text again.
"""

from ondol.rules.fixes.offers import fixes_for

__all__ = ["fixes_for"]
