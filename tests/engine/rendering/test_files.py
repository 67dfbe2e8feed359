"""Images and documents in a template's messages."""

import zlib
from base64 import b64encode
from random import Random

import orjson
import pytest

from ondol.attachments import Attachment
from ondol.errors import RenderError, SpecError
from ondol.formats import CONVERSATIONS, FIRST, format_of
from ondol.media import count_pages, image_size
from ondol.rendering.marking import marker_for
from ondol.rules import compare
from ondol.rules.file_tokens import billed_tokens
from ondol.tiers import Tier
from tests.support.engine import (
    CATALOG,
    HISTORY,
    MARKING,
    MODELS,
    SESSION,
    assistant,
    compiled_of,
    renderer_of,
    report_of,
    system,
    user,
    wire_blocks,
    words,
)
from tests.support.files import CONTRACT, OTHER_PHOTO, PHOTO, data_url, pdf, png
from tests.support.sdk_types import assert_valid

every_dialect = pytest.mark.parametrize("dialect", MODELS)
TIERED = "Like this: {{ sample | image }}\n{{ contract | document }}\n{{ photo | image }} {{ q }}"
DECLARED = {"sample": {"value": PHOTO}, "contract": SESSION}
VALUES = {"contract": CONTRACT, "photo": OTHER_PHOTO, "q": "Well?"}


def shape(rendered):
    """Each block's text, or None for a file."""
    return [block.text for block in wire_blocks(rendered.request)]


def tiered(dialect):
    return renderer_of(system("Judge."), TIERED, model=MODELS[dialect], variables=DECLARED)


@every_dialect
def test_a_file_stands_at_its_place_and_in_its_tier(dialect):
    rendered = tiered(dialect).render(VALUES)
    assert shape(rendered) == ["Judge.", "Like this: ", None, None, None, " Well?"]
    marked = [at for at, block in enumerate(wire_blocks(rendered.request)) if block.marked]
    assert marked == ([2, 3] if dialect in MARKING else [])
    assert_valid(dialect, rendered.path, rendered.request)
    sent = orjson.dumps(rendered.request).decode()
    places = [sent.index(each.partition(",")[2]) for each in (PHOTO, CONTRACT, OTHER_PHOTO)]
    assert places == sorted(places)

    other = tiered(dialect).render(VALUES | {"contract": data_url(pdf(3))}).breakpoints
    assert [point.tier for point in other] == [Tier.FIXED, Tier.SESSION]
    assert (other[0] == rendered.breakpoints[0], other[1] == rendered.breakpoints[1]) == (True, False)


@pytest.mark.parametrize(
    "source",
    [
        "{% for p in ps %}<{{ p | image }}>{% endfor %}",
        "{% macro show(p) %} <{{ p | image }}> {% endmacro %}"
        "{% for p in ps %}{{ show(p) | trim }}{% endfor %}",
        "<{{ ps | map('image') | join('><') }}>",
    ],
)
def test_loops_macros_and_filters_carry_files(source):
    assert shape(renderer_of(source).render({"ps": [PHOTO, PHOTO]})) == ["<", None, "><", None, ">"]


def test_no_value_makes_a_block():
    renderer = renderer_of("{{ photo | image }}{{ q | trim }}{{ '%c' | format(n) }}")
    for text in (PHOTO, "{{ photo | image }}", "\ufffc"):
        assert shape(renderer.render({"photo": PHOTO, "q": text, "n": 33})) == [None, text + "!"]
    for values in ({"q": "\ud800", "n": 33}, {"q": "", "n": 0xD801}):
        with pytest.raises(RenderError):
            renderer.render({"photo": PHOTO} | values)


def test_bytes_and_paths_are_files_only_where_the_template_takes_files(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(png())
    renderer = renderer_of("{{ name }}{{ listing.photo | image }}")

    def request(photo, name="Chair"):
        return renderer.render({"name": name, "listing": {"photo": photo}}).request

    broken_into_lines = PHOTO[:40] + "\n" + PHOTO[40:]
    for same in (png(), path, data_url(png(), "image/jpg"), broken_into_lines, b64encode(png()).decode()):
        assert request(same) == request(PHOTO)
    assert len(request(None)["messages"][0]["content"]) == 1
    with pytest.raises(RenderError, match="cannot be read"):
        request(tmp_path / "lost.png")
    with pytest.raises(RenderError, match="`name` holds a path"):
        request(PHOTO, name=path)


@pytest.mark.parametrize(
    "printed",
    [
        "a.file",
        "a",
        "a | tojson",
        "'x' ~ a.file",
        "a.file | upper",
        "a.file.split('/')[-1]",
        "'%s' % a.file",
        "[a.file] | join",
    ],
)
def test_a_paths_file_is_never_printed(tmp_path, printed):
    (path := tmp_path / "secret.txt").write_text("Secret")
    with pytest.raises(RenderError):
        renderer_of(f"{{{{ a.photo | image }}}}{{{{ {printed} }}}}").render(
            {"a": {"photo": PHOTO, "file": path}}
        )


@pytest.mark.parametrize(
    ("dialect", "kind", "files", "cause"),
    [
        ("anthropic", "image", [png(8001, 1)], "up to 8,000 pixels, and one has 8,001"),
        ("bedrock", "image", [png(1, 8001)], "up to 8,000 pixels"),
        ("anthropic", "image", [png()] * 20 + [png(2001, 1)], "over 20 images at once only"),
        ("anthropic", "image", ["https://example.com/a.png"] * 601, "at most 600 images"),
        ("anthropic", "image", [png() + bytes(7_900_000)], "over 7.5 MB"),
        ("openai", "image", [png() + bytes(21_000_000)], "over 20 MB"),
        ("bedrock", "document", [CONTRACT] * 6, "at most 5 documents"),
        ("bedrock", "document", [data_url(b"a" * 4_800_000, "text/csv")], "csv document over 4.5 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_providers_limits_are_kept(dialect, kind, files, cause):
    renderer = renderer_of(f"See {{{{ files | map('{kind}') | join }}}}", model=MODELS[dialect])
    with pytest.raises(RenderError, match=cause):
        renderer.render({"files": files})
    assert len(shape(renderer.render({"files": files[:-1]}))) == len(files)


@pytest.mark.parametrize(
    ("dialect", "kind", "value", "cause"),
    [
        ("anthropic", "image", "photo.png", "takes an https"),
        ("anthropic", "image", "file:///photo.png", "takes an https"),
        ("anthropic", "image", "data:image/png;base64,%%", "valid base64"),
        ("anthropic", "image", PHOTO + "A", "valid base64"),
        ("anthropic", "image", PHOTO[:50] + "=" + PHOTO[51:], "valid base64"),
        ("anthropic", "image", PHOTO[:50] + "é" + PHOTO[51:], "valid base64"),
        ("anthropic", "image", "data:image/png;base64,", "is empty"),
        ("anthropic", "image", data_url(b"<html>"), "its bytes are not that"),
        ("anthropic", "image", CONTRACT, "which is no image"),
        ("anthropic", "document", PHOTO, "use `image`"),
        ("anthropic", "image", data_url(b"<svg/>", "image/svg+xml"), "only png, jpeg, gif, webp"),
        ("anthropic", "image", "s3://bucket/a.png", "by s3 URL"),
        ("openai-chat", "document", "https://example.com/a.pdf", "Ondol fetches none"),
        ("bedrock", "image", "https://example.com/a.png", "Ondol fetches none"),
        ("bedrock", "image", "s3://bucket/a", "extension"),
        ("bedrock", "document", CONTRACT, "has text too"),
        ("gemini", "image", "gs://bucket/a", "extension"),
        ("gemini", "image", "https://example.com/a.gif", "image/gif"),
    ],
)
def test_what_cannot_be_sent_is_refused_with_the_cause(dialect, kind, value, cause):
    with pytest.raises(RenderError, match=cause):
        renderer_of(f"{{{{ file | {kind} }}}}", model=MODELS[dialect]).render({"file": value})


@pytest.mark.parametrize(
    ("dialect", "root"),
    [("anthropic", "https"), ("openai", "https"), ("bedrock", "s3"), ("gemini", "gs")],
)
def test_urls_and_text_documents_pass_the_official_types(dialect, root):
    renderer = renderer_of("See {{ a | image }}{{ b | document }}{{ c | document }}", model=MODELS[dialect])
    values = {"a": f"{root}://example.com/a.jpg", "b": f"{root}://example.com/b.pdf", "c": "data:,Hi%20there"}
    rendered = renderer.render(values)
    assert_valid(dialect, rendered.path, rendered.request)
    assert values["a"] in str(rendered.request)


def test_only_a_user_message_takes_files():
    for message in (system("{{ photo | image }}"), assistant("{{ sample | image }}")):
        with pytest.raises(SpecError, match="only in a user message"):
            compiled_of(message, "Hi", variables=DECLARED)
    hidden = system("{% set shown = photo | image %}{{ shown }}")
    with pytest.raises(RenderError, match="only in a user message"):
        renderer_of(hidden, "Hi").render({"photo": PHOTO})


@every_dialect
def test_a_turn_with_a_file_comes_back_in_the_history(dialect):
    renderer = renderer_of(system("Judge."), HISTORY, "<q>{{ photo | image }}</q>", model=MODELS[dialect])
    first = renderer.render({"history": [], "photo": PHOTO})
    second = renderer.render({"history": [*first.new_turns, assistant("Fine.")], "photo": OTHER_PHOTO})
    assert shape(second) == ["Judge.", "<q>", None, "</q>", "Fine.", "<q>", None, "</q>"]
    assert_valid(dialect, second.path, second.request)


@pytest.mark.parametrize("dialect", MARKING)
def test_a_request_built_from_the_plain_messages_is_marked_as_a_render_is(dialect):
    renderer = tiered(dialect)
    rendered = renderer.render(VALUES)
    assert "cache" not in str(rendered.messages)
    opening = renderer.dialect.messages.write_text(renderer.model, "system", rendered.system)
    body = renderer.dialect.body(renderer.compiled.spec, renderer.model, [])
    body |= (
        {"system": opening["content"], "messages": rendered.messages}
        if renderer.dialect.system_first
        else {"input" if dialect == "openai" else "messages": [opening, *rendered.messages]}
    )
    marked = marker_for(renderer, renderer.model, b"key").mark(rendered.prefix_text, body, {}, True)
    assert marked.request == rendered.request
    assert marked.breakpoints == rendered.breakpoints
    assert marked.marking.differs is None


def test_an_explicit_cache_holds_the_fixed_files():
    renderer = tiered("gemini")
    api, spec, live = renderer.dialect.explicit_caches, renderer.compiled.spec, renderer.render(VALUES)
    prefix = renderer.warm().turns
    stored = api.create(spec, renderer.model, prefix, 60, "name").body["contents"][0]["parts"]
    rest = api.naming(spec, renderer.model, prefix, live.turns, "cachedContents/c1")["contents"][0]["parts"]
    assert (len(stored), stored + rest) == (2, live.request["contents"][0]["parts"])


def test_claude_is_warmed_with_as_many_images_as_a_live_call_has():
    def images(rendered):
        return str(rendered.request).count("'type': 'image'")

    assert images(tiered("anthropic").warm()) == images(tiered("anthropic").render(VALUES)) == 2
    assert images(renderer_of(system("Judge."), "{{ photo | image }}").warm()) == 0
    loop = "Judge. {% for photo in listing.photos %}{{ photo | image }}{% endfor %}"
    example = {"listing": {"example": {"title": "Chair", "photos": [PHOTO] * 3}}}
    assert [images(renderer_of(loop, variables=each).warm()) for each in ({}, example)] == [1, 3]


def test_a_template_with_files_needs_the_second_format():
    def needed(source):
        compiled = compiled_of(source, partials={"photo": "{{ photo|image }}"})
        return format_of(compiled.spec, compiled.has_later_syntax)

    assert needed("{{ a | document }}") == needed("{% include 'photo' %}") == CONVERSATIONS
    assert needed("Describe the image in the {{ document }}.") == FIRST


def test_files_count_by_their_size_and_not_by_their_base64():
    declared = {
        "sample": {"value": data_url(png(280, 280))},
        "contract": SESSION | {"example": CONTRACT},
        "photo": {"example": data_url(png(840, 280))},
    }
    source = "{{ sample | image }}{{ contract | document }}{{ photo | image }}"
    layout = report_of(source, variables=declared).layout
    factor = CATALOG.model(MODELS["anthropic"]).token_factor
    counts = [layout.fixed_tokens, layout.slow_tokens, layout.variable_tokens]
    assert [count * factor for count in counts] == pytest.approx([100, 4000, 300], abs=1)


def test_a_constant_file_in_a_branch_counts_as_a_file_too():
    noise = data_url(png(28, 28) + Random(0).randbytes(30_000))
    source = "{% if hard %}{{ sample | image }}{% endif %}"
    report = report_of(words(2000) + source, variables={"sample": {"value": noise}})
    assert report.layout.stranded_tokens == 1
    assert "variables_at_end" not in [finding.code for finding in report.findings]


def test_the_size_of_an_image_is_read_from_its_header():
    jpeg = b"\xff\xd8" + b"\xff\xe0\x00\x04ab" + b"\xff\xc2\x00\x11\x08\x01\xe0\x02\x80"
    sizes = [image_size(each) for each in (png(640, 480), b"GIF89a\x80\x02\xe0\x01", jpeg, jpeg[:12])]
    assert sizes == [(640, 480), (640, 480), (640, 480), None]
    chunks = {
        b"VP8 ": b"\0\0\0\x9d\x01\x2a\x80\x02\xe0\x01",
        b"VP8L": b"\x2f" + (639 | 479 << 14).to_bytes(4, "little"),
        b"VP8X": bytes(4) + (639 | 479 << 24).to_bytes(6, "little"),
    }
    for name, chunk in chunks.items():
        assert image_size(b"RIFF....WEBP" + name + bytes(4) + chunk) == (640, 480)


def test_a_pdfs_pages_are_counted_where_they_are_compressed_too():
    def packed(objects):
        return b"<< /Type /ObjStm /Filter /FlateDecode >>\nstream\n" + objects + b"\nendstream\n"

    assert count_pages(pdf(1) + packed(zlib.compress(pdf(4))) * 2) == 9
    assert count_pages(pdf(1) + packed(b"encrypted")) is None
    assert count_pages(pdf(1) + packed(zlib.compress(bytes(9_000_000)))) is None


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("anthropic:claude-sonnet-5-5", (1920, 1080), 2691),
        ("anthropic:claude-sonnet-5-5", (3840, 2160), 4784),
        ("anthropic:claude-sonnet-4-6", (1000, 1000), 1296),
        ("anthropic:claude-sonnet-4-6", (2000, 1500), 1568),
        ("openai:gpt-5.6-sol", (4000, 3000), 14_100),
        ("openai:gpt-5.4", (4000, 3000), 3000),
    ],
)
def test_an_images_tokens_follow_the_models_rule(model, size, tokens):
    header = png()[:16] + b"".join(side.to_bytes(4) for side in size)
    assert billed_tokens(CATALOG.model(model), Attachment.parse("image", data_url(header))) == tokens


def test_another_fixed_file_restarts_the_cache():
    model = CATALOG.model(MODELS["anthropic"])
    old, new = (
        compiled_of("{{ sample | image }}{{ q }}", variables={"sample": {"value": each}})
        for each in (PHOTO, OTHER_PHOTO)
    )
    assert compare(old, model, new, model).restarts
    assert not compare(old, model, old, model).restarts


def test_a_varying_number_of_images_is_reported_where_it_costs_claude_a_cache():
    def is_reported(*messages, model="anthropic"):
        findings = report_of(*messages, model=MODELS[model]).findings
        return "images_restart_cache" in [finding.code for finding in findings]

    loop = "{% for photo in photos %}{{ photo | image }}{% endfor %}"
    assert is_reported(user(words(2000) + loop))
    assert is_reported(system(words(2000)), HISTORY, "{{ photo | image }}")
    assert not is_reported(system(words(2000)), user(loop))
    assert not is_reported(user(words(2000) + "{{ photo | image }}"))
    assert not is_reported(user(words(2000) + loop), model="openai")


def test_every_fix_keeps_the_file():
    (finding, *_) = report_of("Photo: {{ photo | image }}\n\n" + words(2000)).findings
    for fix in [finding.fix, *finding.other_fixes]:
        spec = fix.spec.copy()
        assert shape(renderer_of(*spec.pop("messages"), **spec).render({"photo": PHOTO})).count(None) == 1
