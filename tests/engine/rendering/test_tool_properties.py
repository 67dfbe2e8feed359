"""Faithful, stable, and warm equals live, on generated templates with generated tools."""

import random

import pytest

from ondol.dialects.fields import without_markers
from ondol.tiers import Tier
from ondol.tool_selection import with_tools
from tests.support.engine import MARKING, MODELS, renderer_of, user, wire_blocks
from tests.support.generated import BY_TIER, Generator
from tests.support.sdk_types import assert_valid
from tests.support.wire import PROVIDER_TOOLS

TEMPLATES = 15


def tool(chance, name, may_defer=False):
    properties = {each: {"type": "string"} for each in chance.sample("abc", chance.randrange(3))}
    schema = {"type": "object", "properties": properties}
    defined = {
        "name": name,
        "description": chance.choice(["", "Finds {{ it }}", "찾기"]),
        "parameters": schema,
    }
    return defined | {"defer_loading": may_defer and chance.random() < 0.3}


def cases(dialect):
    """A generator, a renderer without tools, one with the version's, a render's list, and its renderer."""
    for number in range(TEMPLATES):
        generator, chance = Generator(f"tools {dialect} {number}", files=True), random.Random(number)
        settings = generator.spec(MODELS[dialect]) | {"partials": generator.partials}
        messages = settings.pop("messages")
        if dialect == "openai-chat":  # It takes no tools while it reasons.
            settings["params"] = {"effort": "none"}
        theirs = [PROVIDER_TOOLS[dialect]] if dialect in PROVIDER_TOOLS and chance.random() < 0.5 else []
        own = [
            tool(chance, f"own_{name}", bool(theirs)) for name in chance.sample("wxyz", chance.randrange(4))
        ]
        listed = [each["name"] for each in own if chance.random() < 0.7]
        listed += [
            tool(chance, f"caller_{name}") for name in chance.sample("pq", chance.choice([0, 0, 1, 2]))
        ]
        whole = renderer_of(*messages, tools=own, provider_tools=theirs, **settings)
        yield generator, renderer_of(*messages, **settings), whole, listed, with_tools(whole, listed, b"key")


def tools_in(rendered):
    return rendered.request.get("toolConfig", rendered.request).get("tools")


def cached_tools(rendered):
    """Claude's cache leaves deferred tools out."""
    tools = tools_in(rendered)
    if rendered.path != "/v1/messages" or not any(tool.get("defer_loading") for tool in tools or ()):
        return tools
    return [*(tool for tool in tools if not tool.get("defer_loading")), "and deferred ones"]


def prefix(rendered):
    """The tools, and the blocks up to the first marker, unless that is on the tools."""
    blocks, is_on_tools = wire_blocks(rendered.request), without_markers({"tools": tools_in(rendered)})[1]
    end = 0 if is_on_tools else next((at + 1 for at, block in enumerate(blocks) if block.marked), 0)
    return str(cached_tools(rendered)), blocks[:end]


@pytest.mark.parametrize("dialect", MODELS)
def test_the_three_properties_hold_with_tools(dialect):
    fixed_prefixes = 0
    for generator, bare, whole, listed, chosen in cases(dialect):
        values = generator.values() | {"history": [user("Go")]}
        live = chosen.render(values)
        assert_valid(dialect, live.path, live.request)

        # Faithful: the text is as it is without tools, and the model is offered just the listed ones.
        texts = [
            "".join(block.text or "<file>" for block in wire_blocks(each.request))
            for each in (live, bare.render(values))
        ]
        assert texts[0] == texts[1]
        offered = str(live.request.get("tool_choice") or tools_in(live))
        names = {each if isinstance(each, str) else each["name"] for each in listed}
        known = {*names, *(each.name for each in whole.compiled.spec.tools)}
        assert {name for name in known if f"'{name}'" in offered} == names

        if not live.breakpoints or live.breakpoints[0].tier is not Tier.FIXED:
            continue
        fixed_prefixes += 1

        # Stable: neither the order of the list nor any value moves the fixed prefix, and other tools do.
        other = with_tools(whole, listed[::-1], b"key").render(values | generator.values(BY_TIER))
        assert (other.breakpoints[0], prefix(other)) == (live.breakpoints[0], prefix(live))
        usual = whole.render(values)
        assert (usual.breakpoints[:1] == live.breakpoints[:1]) == (cached_tools(usual) == cached_tools(live))

        # The version's warm call has the live prefix, just where the render id names no difference.
        warm = whole.warm()
        is_read = warm is not None and warm.breakpoints == live.breakpoints[:1]
        assert is_read == (live.differs is None)
        if is_read and dialect in MARKING:
            assert prefix(warm) == prefix(live)
    assert fixed_prefixes > TEMPLATES / 3
