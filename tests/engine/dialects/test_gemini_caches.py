from datetime import UTC, datetime

import pytest

from ondol.dialects import Block, Turn, gemini_caches
from ondol.errors import UsageError
from tests.support.sdk_types import assert_valid
from tests.support.wire import GEMINI, TOOLS, case

NAME = "cachedContents/c1"


def turns(*texts):
    return [Turn(text.split(":")[0], [Block(text.split(":")[1])]) for text in texts]


def test_system_text_and_tools_live_in_the_cache_only():
    given = case(GEMINI, tools=TOOLS, params={"tool_choice": "auto", "max_tokens": 9})

    create = gemini_caches.create(given.spec, given.model, given.prefix, 5, "ondol-1")
    live = gemini_caches.naming(given.spec, given.model, given.prefix, given.turns, NAME)

    assert create.body.keys() == {"model", "displayName", "ttl", "systemInstruction", "tools", "toolConfig"}
    assert create.body["ttl"] == "60s"
    assert live == {
        "cachedContent": NAME,
        "generationConfig": {"maxOutputTokens": 9},
        "contents": [{"role": "user", "parts": [{"text": "question"}]}],
    }
    assert_valid("gemini", create.path, create.body)
    assert_valid("gemini", given.path, live)
    assert_valid("gemini", *gemini_caches.extend(NAME, 600)[1:])


def test_a_prefix_that_ends_in_mid_message_leaves_the_rest_of_it():
    given = case(GEMINI)

    live = gemini_caches.naming(given.spec, given.model, turns("user:LONG"), turns("user:LONG tail"), NAME)

    assert live["contents"] == [{"role": "user", "parts": [{"text": " tail"}]}]


@pytest.mark.parametrize(
    ("prefix", "live"),
    [
        (["system:LONG"], ["system:LONG value", "user:q"]),
        (["system:LONG"], ["system:LONG", "system:value", "user:q"]),
        (["system:LONG", "user:a"], ["system:OTHER", "user:ab"]),
        (["user:LONG"], ["user:OTHER text"]),
        (["user:LONG"], ["user:LONG"]),
        (["user:LONG"], ["user:LONG "]),
        ([], ["user:q"]),
    ],
)
def test_a_cache_is_not_named_where_it_would_change_the_prompt(prefix, live):
    given = case(GEMINI)

    assert gemini_caches.naming(given.spec, given.model, turns(*prefix), turns(*live), NAME) is None


def test_gemini_4_has_no_explicit_caches():
    assert [case(name).model.explicit_cache for name in (GEMINI, "gemini:gemini-4-neon")] == [True, False]


@pytest.mark.parametrize(
    ("status", "text", "dead"),
    [
        (403, "CachedContent not found (or permission denied)", True),
        (400, "Invalid resource state for cache content 123", True),
        (404, "Not found", True),
        (403, "Your API key was reported as leaked", False),
        (400, "CachedContent can not be used with GenerateContent request setting tools", False),
        (500, "cachedContent", False),
    ],
)
def test_a_dead_cache_is_told_from_a_bad_key(status, text, dead):
    assert gemini_caches.is_dead(status, text) is dead


def test_a_created_cache_is_read_from_the_answer():
    answer = {
        "name": NAME,
        "expireTime": "2027-01-02T10:00:00.000000123Z",
        "usageMetadata": {"totalTokenCount": 5},
    }

    assert gemini_caches.read_cache(answer) == gemini_caches.Cache(
        NAME, datetime(2027, 1, 2, 10, tzinfo=UTC), 5, None
    )
    for broken in ({"name": "../models"}, {"expireTime": None}):
        with pytest.raises(UsageError):
            gemini_caches.read_cache(answer | broken)
