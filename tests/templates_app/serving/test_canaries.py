import pytest

from templates_app.errors import Conflict
from templates_app.library import canaries
from templates_app.library.labels import get_label
from templates_app.library.targets import targets_of
from templates_app.serving.canaries import complete_canary, end_canary, get_canary, put_canary
from templates_app.serving.promote import move_label
from templates_app.teams.lease import changing
from tests.support.library import LONG, publish, spec_of

LABEL = ("topics", "production")


@pytest.fixture(autouse=True)
def three_versions(editor):
    for number in (1, 2, 3):
        publish(editor, "topics", spec_of(f"Edition {number}. {LONG}{{{{ post }}}}"), label=None)
    move_label(editor.actor, *LABEL, 1, warm=False)


def shares(person):
    return {each.version.number: each.share for each in targets_of(get_label(person.actor, *LABEL))}


def test_a_canary_takes_its_share_until_it_is_ended_or_completed(editor):
    put_canary(editor.actor, *LABEL, 2, warm=False, percent=25)
    assert shares(editor) == {1: 0.75, 2: 0.25}
    end_canary(editor.actor, *LABEL)
    assert shares(editor) == {1: 1}
    put_canary(editor.actor, *LABEL, 3, warm=False, steps=[50, 100])
    assert shares(editor) == {1: 0.5, 3: 0.5}
    assert complete_canary(editor.actor, *LABEL, warm=False).ended_canary.state == "completed"
    assert shares(editor) == {3: 1}


def test_a_step_that_was_decided_earlier_does_not_undo_a_person_s_change(editor):
    put_canary(editor.actor, *LABEL, 2, warm=False, steps=[5, 25])
    judged = get_canary(editor.actor, *LABEL)
    put_canary(editor.actor, *LABEL, 2, percent=1)
    with pytest.raises(Conflict, match="changed meanwhile"), changing(editor.team, "topics"):
        canaries.change(editor.actor, judged, percent=judged.next_step)
    assert get_canary(editor.actor, *LABEL).next_step is None
