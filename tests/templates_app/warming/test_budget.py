import sys
from functools import partial

import pytest

from ondol.catalog import Catalog
from templates_app.warming.models import KeepAlive
from templates_app.warming.sending import budget, keepalive, sizes
from templates_app.warming.sending.warm_ups import warm_version
from tests.support.engine import MODELS, renderer_of
from tests.support.files import data_url, pdf, png
from tests.support.library import LONG, MODEL, call, prose, publish, refusal, spec_of
from tests.support.racing import race

WARM = "templates/topics/versions/1/warm"


@pytest.mark.django_db(transaction=True)
def test_parallel_warms_never_spend_more_than_the_budget(site):
    site.connect()
    version = publish(
        site.admin,
        "topics",
        spec_of(LONG + "{{ text }}{{ post }}", variables={"text": {"changes": "session"}}),
    )
    budget.set_budget(site.admin.actor, 0.2)
    site.simulator.settings.delay_s = 0.1

    def warm_a_document(number):
        return warm_version(site.admin.actor, version, variables={"text": prose(10_000, f"case {number}")})

    results = race(*(partial(warm_a_document, number) for number in range(12)))
    billed = sum(sent.write_tokens * 2.5e-6 + sent.read_tokens * 1e-7 for sent in site.simulator.calls)
    assert {result.code for result in results} == {None, "over_budget"}
    assert billed == pytest.approx(budget.get_budget(site.admin.actor).spent_usd, abs=1e-4)
    assert billed <= 0.2


@pytest.mark.django_db(transaction=True)
def test_a_ping_goes_out_once_however_many_workers_look(site):
    site.connect()
    publish(site.admin, "topics", spec_of())
    call(site.admin, "PUT", "templates/topics/warming", {"keep_alives": 5})
    site.ask()
    row_id = KeepAlive.objects.get().pk
    for pings in (1, 2, 3):
        site.jump(271)
        race(*[partial(keepalive.check, row_id)] * 8)
        assert sum(sent.warm for sent in site.simulator.calls) == pings


@pytest.mark.parametrize(
    ("model", "part"),
    [
        (MODEL, {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}),
        (MODEL, {"type": "document", "source": {"type": "file", "file_id": "file_01"}}),
        ("openai:gpt-6-sol", {"type": "input_file", "file_url": "https://example.com/a.pdf"}),
        ("openai-chat:gpt-6-sol", {"type": "file", "file": {"file_id": "file-01"}}),
    ],
)
def test_a_file_of_unknown_length_is_not_warmed_unless_the_budget_covers_any_length(site, model, part):
    site.connect(model.partition(":")[0])
    messages = [
        {"role": "system", "content": LONG},
        {"placeholder": "files"},
        *spec_of("{{ q }}")["messages"],
    ]
    publish(site.admin, "topics", {"model": model, "messages": messages})
    body = {"variables": {"files": [{"role": "user", "content": [part]}]}, "wait": True}
    error = refusal(site.admin, "POST", WARM, body, 409)
    assert (error["code"], site.simulator.calls) == ("over_budget", [])
    assert "files whose tokens Ondol cannot count" in error["detail"]


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"type": "text", "text": "document"}, 0),
        ({"type": "document", "source": {"type": "text", "data": "Minutes"}}, 0),
        ({"type": "tool_result", "content": [{"type": "image", "source": {}}] * 2}, 2 * sizes.IMAGE_TOKENS),
        ({"inlineData": {"mimeType": "text/csv", "data": "YSxi"}}, 3),
        ({"document": {"format": "md", "source": {"bytes": "YSxi"}}}, 3),
        ({"inlineData": {"mimeType": "image/png", "data": ""}}, sizes.IMAGE_TOKENS),
        ({"fileData": {"mimeType": "video/mp4", "fileUri": "files/a"}}, sizes.LONGEST_INPUT_TOKENS),
        ({"document": {"source": {"s3Location": {"uri": "s3://a/b"}}}}, sizes.LONGEST_INPUT_TOKENS),
    ],
)
def test_files_are_found_in_each_dialects_parts(part, tokens):
    body = {"messages": [{"role": "user", "content": [part]}]}
    assert sizes.most_file_tokens(body, Catalog().model("compatible:any")) == tokens


@pytest.mark.parametrize("dialect", ["anthropic", "openai", "openai-chat", "bedrock", "gemini"])
def test_files_that_can_be_measured_reserve_by_their_size(dialect):
    source = "See {{ a | image }}{{ b | document }}"
    renderer = renderer_of(source, model=MODELS[dialect])
    body = renderer.render({"a": png(280, 280), "b": pdf(3)}).request
    assert 200 < sizes.most_file_tokens(body, renderer.model) - 3 * sizes.PAGE_TOKENS < 2500
    assert not sizes.has_unread_files(body)


def test_the_default_budget_warms_example_photos_and_a_contract(site):
    site.connect()
    source = LONG + "{% for each in photos %}{{ each | image }}{% endfor %}{{ contract | document }}{{ q }}"
    photos = [data_url(png(600, 400, shade)) for shade in range(12)]
    declared = {"photos": {"value": photos}, "contract": {"value": data_url(pdf(20))}}
    publish(site.admin, "topics", spec_of(source, variables=declared))
    assert call(site.admin, "POST", WARM, {"wait": True})["write_tokens"] > 5000


def test_digits_are_reserved_at_a_token_each_as_some_tokenizers_count_them():
    assert sizes.most_text_tokens({"messages": ["1234567890" * 10_000]}) > 100_000


def test_warming_and_planning_do_without_the_tokenizer(site, monkeypatch):
    site.connect()
    publish(site.admin, "topics", spec_of())
    site.ask()
    site.simulator.fail("server_error")
    monkeypatch.setitem(sys.modules, "toktok", None)
    assert refusal(site.admin, "POST", WARM, {"wait": True}, 502)["code"] == "provider_unavailable"


def test_a_spent_budget_refuses_until_midnight_utc(site):
    site.connect()
    publish(site.admin, "topics", spec_of())
    call(site.admin, "POST", WARM, {"wait": True})
    call(site.admin, "PUT", "warming/budget", {"daily_usd": 0.02})
    error = refusal(site.admin, "POST", WARM, {"wait": True}, 409)
    assert error["code"] == "over_budget"
    assert "daily warming budget of $0.0200" in error["detail"]
    assert len(site.simulator.calls) == 1
    site.jump(24 * 3600 - 599)
    assert call(site.admin, "GET", "warming/budget")["left_usd"] == 0.02
    call(site.admin, "POST", WARM, {"wait": True})


def test_a_team_spends_only_its_own_budget(site, outsider):
    site.connect()
    publish(site.admin, "topics", spec_of(), warm=True)
    own, other = (call(person, "GET", "warming/budget") for person in (site.admin, outsider))
    assert (own["spent_usd"] > 0.01, other["spent_usd"]) == (True, 0)


def test_deleting_a_connection_gives_no_budget_back(site):
    site.connect()
    publish(site.admin, "topics", spec_of(), warm=True)
    call(site.admin, "DELETE", "connections/anthropic")
    assert call(site.admin, "GET", "warming/budget")["spent_usd"] > 0.01


def test_a_self_hosted_model_warms_with_no_budget(site):
    site.connect("compatible")
    publish(site.admin, "topics", spec_of(model="compatible:llama"))
    call(site.admin, "PUT", "warming/budget", {"daily_usd": 0})
    assert call(site.admin, "POST", WARM, {"wait": True})["cost_usd"] is None


@pytest.mark.parametrize("amount", [-1, 1e300, "NaN", None])
def test_a_budget_must_be_an_amount(admin, amount):
    assert refusal(admin, "PUT", "warming/budget", {"daily_usd": amount}, 400)["attr"] == "daily_usd"


def test_the_base64_of_an_image_is_not_counted_as_text():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 1_000_000}}
    body = {"messages": [{"role": "user", "content": [image]}]}
    assert sizes.most_text_tokens(body) < 2000
    assert sizes.estimated_tokens(body, Catalog().model("anthropic:claude-sonnet-5-5")) < 2000
