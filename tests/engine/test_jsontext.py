import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ondol.jsontext import loads

EDGES = st.sampled_from([2**63, 2**64, 10**30]).flatmap(lambda edge: st.integers(edge - 2, edge + 2))


@given(size=EDGES, sign=st.sampled_from([1, -1]), before=st.text('"\\é9'))
def test_an_integer_is_read_exactly_or_refused(size, sign, before):
    number = size * sign
    text = json.dumps([before, {"id": number}], ensure_ascii=False)
    if -(2**63) <= number < 2**64:
        assert repr(loads(text)[1]["id"]) == repr(number)
    else:
        with pytest.raises(orjson.JSONDecodeError, match="64 bits") as refusal:
            loads(text)
        assert text[refusal.value.pos :] == f"{number}}}]"


@pytest.mark.parametrize("form", ['"{}"', '"\\" {}"', "0.{}", "{}.5", "-{}e-9", "1e-{}"])
def test_long_digits_in_a_string_or_a_fraction_are_read_as_ever(form):
    text = f"[1e30, {form.format('9' * 30)}]".encode()
    assert loads(text) == orjson.loads(text)
