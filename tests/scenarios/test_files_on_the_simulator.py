"""A warm call and then live ones, with a fixed image, a session's document and a photo for each request."""

import pytest

from ondol.dialects import DIALECTS
from tests.support.conversations import Conversations
from tests.support.engine import MARKING, MODELS, SESSION, renderer_of, user
from tests.support.files import CONTRACT, PHOTO, data_url, png
from tests.support.library import LONG

SOURCE = LONG + "{{ sample | image }}{{ contract | document }}{{ photo | image }}"


@pytest.mark.parametrize("dialect", MARKING)
def test_the_first_photo_reads_the_warmed_prefix_and_the_second_the_document_too(dialect, simulator):
    declared = {"sample": {"value": PHOTO}, "contract": SESSION}
    renderer = renderer_of(SOURCE, model=MODELS[dialect], variables=declared)

    def usage_of(rendered):
        answer = simulator.handle(rendered.path, rendered.request)
        assert answer.status == 200, answer.json
        return DIALECTS[dialect].usage(answer.json)

    warm = usage_of(renderer.warm())
    first, second = (
        usage_of(renderer.render({"contract": CONTRACT, "photo": data_url(png(shade=shade))}))
        for shade in (1, 2)
    )
    assert first.cache_read_tokens == warm.cache_write_tokens > 4000
    assert second.cache_read_tokens == first.cache_read_tokens + first.cache_write_tokens
    assert first.cache_write_tokens > second.cache_write_tokens == 0


@pytest.mark.parametrize(("role", "causes"), [("user", {"images_changed"}), ("system", set())])
def test_a_changing_number_of_images_is_named_where_it_costs_claude_its_cache(admin, role, causes):
    loop = user("{% for photo in photos %}{{ photo | image }}{% endfor %}Well?")
    spec = {"model": MODELS["anthropic"], "messages": [{"role": role, "content": LONG}, loop]}
    app = Conversations(admin, spec, thinking=False)
    for count in (1, 1, 1, 1, 2, 1, 3, 1):
        app.clock.advance(30)
        app.ask({"photos": [PHOTO] * count})
    assert set(app.causes()) - {"first_write", "tail"} == causes
