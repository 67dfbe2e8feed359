"""Faithful, stable, and warm equals live: on generated templates, in every dialect."""

import os
import subprocess
import sys
from functools import cache

import pytest

from ondol.tiers import Tier
from tests.support.engine import MARKING, MODELS, renderer_of, wire_blocks, wire_messages
from tests.support.generated import BY_TIER, Generator
from tests.support.sdk_types import assert_valid

TEMPLATES = 40
every_dialect = pytest.mark.parametrize("dialect", MODELS)


@cache
def compiled(dialect, number):
    generator = Generator(f"{dialect} {number}")
    spec = generator.spec(MODELS[dialect])
    settings = {key: value for key, value in spec.items() if key != "messages"}
    return generator, spec, renderer_of(*spec["messages"], partials=generator.partials, **settings)


def cases(dialect):
    for number in range(TEMPLATES):
        generator, spec, renderer = compiled(dialect, number)
        generator.random.seed(number)  # The same values, whichever tests ran before.
        yield generator, spec, renderer


def marked_prefixes(rendered):
    blocks = wire_blocks(rendered.request)
    return [blocks[: at + 1] for at, block in enumerate(blocks) if block.marked]


@every_dialect
def test_the_blocks_of_a_message_joined_equal_a_plain_render(dialect):
    for generator, spec, renderer in cases(dialect):
        stock = generator.stock_templates(spec)
        for _ in range(3):
            values = generator.values()
            rendered = renderer.render(values)
            plain = [template.render(values) for template in stock]
            for turn, text in zip(rendered.turns, filter(str.strip, plain), strict=True):
                # Only blank text after a marker may go.
                assert text == turn.text or (
                    turn.blocks[-1].ttl and not text.removeprefix(turn.text).strip()
                ), spec
            sent = [block.text for message in wire_messages(rendered.request) for block in message]
            assert "".join(sent) == "".join(turn.text for turn in rendered.turns)
            assert all(text.strip() for text in sent)


@every_dialect
def test_a_prefix_is_the_same_for_all_values_of_faster_variables(dialect):
    tiers_seen = set()
    for generator, spec, renderer in cases(dialect):
        values = generator.values()
        first = renderer.render(values)
        for at, point in enumerate(first.breakpoints):
            tiers_seen.add(point.tier)
            other = renderer.render(values | generator.values(BY_TIER[point.tier :]))
            assert other.breakpoints[: at + 1] == first.breakpoints[: at + 1], spec
            if dialect in MARKING:
                assert marked_prefixes(other)[at] == marked_prefixes(first)[at], spec
    assert tiers_seen == {Tier.FIXED, Tier.RARELY, Tier.SESSION}


@every_dialect
def test_the_warm_call_has_the_live_prefixes(dialect):
    for generator, spec, renderer in cases(dialect):
        values = generator.values()
        live = renderer.render(values)
        for depth in range(3):
            slow = {name: values[name] for names in BY_TIER[:depth] for name in names}
            warm = renderer.warm(slow)
            expected = tuple(point for point in live.breakpoints if point.tier <= depth)
            assert (warm.breakpoints if warm else ()) == expected, spec
            if warm and dialect in MARKING:
                assert marked_prefixes(warm) == marked_prefixes(live)[: len(expected)], spec


@every_dialect
def test_bodies_pass_the_official_types(dialect):
    for generator, _, renderer in cases(dialect):
        for rendered in filter(None, [renderer.render(generator.values()), renderer.warm()]):
            assert_valid(dialect, rendered.path, rendered.request)


def test_another_process_makes_the_same_bytes():
    program = """
from ondol.catalog import Catalog
from ondol.compiler import compile_spec
from ondol.rendering import Renderer
from ondol.spec import Spec
content = "{{ table }}{{ ['b', 'a', 'b'] | unique | join }}{{ rules | tojson }}{{ post }}"
spec = Spec.parse({"model": "openai:gpt-6-sol", "messages": [{"role": "user", "content": content}],
    "variables": {"table": {"value": {"z": 1, "y": 2}}, "rules": {"changes": "rarely"}}})
renderer = Renderer(compile_spec(spec), Catalog().model(spec.model), b"key")
rendered = renderer.render({"rules": {"b": 1}, "post": "x"})
print(rendered.request, rendered.breakpoints)
"""
    runs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(runs) == 1
