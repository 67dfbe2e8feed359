import pytest

from tests.support.library import call, publish, refusal, spec_of

SCHEDULES = "templates/topics/warming/schedules"
HOUR = 3600


@pytest.fixture
def topics(site):
    site.connect()
    publish(site.admin, "topics", spec_of())
    return site


def test_a_batch_finds_the_cache_warm_each_night(topics):
    made = call(topics.admin, "POST", SCHEDULES, {"cron": "8 11 * * *", "timezone": "Asia/Seoul"}, 201)
    assert (made["next_at"], made["in_words"]) == ("2027-01-04T02:08:00Z", "At 11:08 every day")
    assert topics.ask_every(2 * HOUR, 1)[0].cache_read_tokens
    assert topics.ask_every(24 * HOUR, 1)[0].cache_read_tokens
    assert sum(sent.warm for sent in topics.simulator.calls) == 2
    assert call(topics.admin, "GET", SCHEDULES)["results"][0]["last_result"]["state"] == "warm"


def test_a_time_that_passed_in_an_outage_is_not_made_up_for(topics):
    call(topics.admin, "POST", SCHEDULES, {"cron": "0 1 * * *"})
    topics.jump(2 * HOUR)
    topics.wait(60)
    (schedule,) = call(topics.admin, "GET", SCHEDULES)["results"]
    assert schedule["last_result"]["detail"] == "No worker was running at the time."
    assert (schedule["next_at"], topics.simulator.calls) == ("2027-01-05T01:00:00Z", [])


def test_a_deleted_schedule_sends_nothing(topics):
    made = call(topics.admin, "POST", SCHEDULES, {"cron": "0 1 * * *"})
    call(topics.admin, "DELETE", f"{SCHEDULES}/{made['id']}", status=204)
    topics.wait(2 * HOUR)
    assert topics.simulator.calls == []


@pytest.mark.parametrize(
    ("body", "attr"),
    [
        ({"cron": "every night"}, "cron"),
        ({"cron": "61 1 * * *"}, "cron"),
        ({"cron": "* * * * * *"}, "cron"),
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"cron": "² 1 * * *"}, "cron"),
        ({"cron": "0 1 * * *", "timezone": "../Seoul"}, "timezone"),
    ],
)
def test_a_schedule_that_cannot_be_read_is_refused(topics, body, attr):
    assert refusal(topics.admin, "POST", SCHEDULES, body, 400)["attr"] == attr
