import json
import threading
from datetime import timedelta

import orjson
import pytest
from django.db import connection
from django.utils import timezone

from templates_app.alerts import delivery, tasks, transports, watch
from templates_app.alerts.models import Alert, Channel, Delivery
from tests.support.library import call, publish, refusal, spec_of
from tests.support.notices import add_channel, let_time_pass, types
from tests.support.programs import eventually
from tests.support.usage import Traffic, claude_usage, event, report, without_markers

HIT, DROPPED = claude_usage(read=4800), claude_usage(5000)


@pytest.fixture
def reporting(admin, eager_tasks):
    """Reports fifty calls, then runs the periodic task."""
    publish(admin, "topics", spec_of())
    at = timezone.now() - timedelta(hours=1)

    def report_and_check(usage):
        nonlocal at
        at += timedelta(minutes=1)
        report(admin, *(event(usage, at=at + timedelta(seconds=n)) for n in range(50)))
        tasks.check_alerts()

    report_and_check(HIT)
    return report_and_check


def test_a_webhook_is_told_of_opening_and_closing_with_a_standard_signature(admin, receiver, reporting):
    from openai import InvalidWebhookSignatureError, OpenAI

    secret = add_channel(admin, "webhook", receiver.url)["secret"]
    for usage in (DROPPED, DROPPED, HIT, HIT):
        reporting(usage)
    assert types(receiver) == ["alert.opened", "alert.closed"]
    headers, body = receiver.got[0]
    assert json.loads(body)["alert"]["cause"] == "marker_dropped"
    # OpenAI's webhooks follow the same specification, so its SDK can judge ours.
    verify = OpenAI(api_key="unused", base_url=receiver.url).webhooks.verify_signature
    verify(body, dict(headers), secret=secret)
    with pytest.raises(InvalidWebhookSignatureError):
        verify(body + b" ", dict(headers), secret=secret)


def test_mail_and_slack_get_the_cause_and_the_next_step(admin, receiver, reporting, settings, mailoutbox):
    assert refusal(
        admin, "POST", "alert-channels", {"name": "a", "kind": "email", "target": "a@example.com"}, 400
    )
    settings.ONDOL_EMAIL_URL = "memorymail://"
    add_channel(admin, "email", "oncall@example.com")
    add_channel(admin, "slack", receiver.url)
    reporting(DROPPED)
    (mail,) = mailoutbox
    assert (mail.to, mail.subject) == (["oncall@example.com"], "[Ondol] topics v1: Hit rate dropped")
    for text in (mail.body, json.loads(receiver.got[0][1])["text"]):
        assert "Cause: The marker was dropped" in text
        assert "marker_dropped" not in text
        assert "Send the rendered request unchanged" in text
        assert "/t/acme/alerts/" in text


def test_another_teams_channel_is_told_nothing(outsider, receiver, reporting):
    add_channel(outsider, "webhook", receiver.url)
    reporting(DROPPED)
    assert (Alert.objects.count(), receiver.got) == (1, [])


def test_users_text_cannot_mention_a_slack_channel(admin, receiver):
    channel = Channel.objects.get(pk=add_channel(admin, "slack", receiver.url)["id"])
    transports.TRANSPORTS["slack"](channel, None, {"title": "a", "text": "<!channel> & co", "url": "u"})
    assert "&lt;!channel&gt; &amp; co" in json.loads(receiver.got[0][1])["text"]


def test_a_failed_notice_is_retried_in_order_with_one_id_and_obeys_retry_after(admin, receiver, reporting):
    add_channel(admin, "webhook", receiver.url)
    receiver.answers += [(429, {"Retry-After": "900"}), (503, {})]
    reporting(DROPPED)
    assert Delivery.objects.get().due_at > timezone.now() + timedelta(seconds=890)
    assert Channel.objects.get().last_error == "127.0.0.1 answered 429."
    reporting(HIT)
    for _ in range(4):
        let_time_pass()
    assert types(receiver) == ["alert.opened"] * 3 + ["alert.closed"]
    assert len({headers["webhook-id"] for headers, _ in receiver.got}) == 2
    assert (Delivery.objects.count(), Channel.objects.get().last_error) == (0, "")


def test_a_receiver_cannot_put_a_notice_off_for_more_than_twelve_hours(admin, receiver, reporting):
    add_channel(admin, "webhook", receiver.url)
    receiver.answers.append((429, {"Retry-After": str(30 * 86400)}))
    reporting(DROPPED)
    assert timedelta(hours=11) < Delivery.objects.get().due_at - timezone.now() <= timedelta(hours=12)


def test_the_end_of_one_alert_never_arrives_after_the_start_of_the_next(admin, receiver, reporting):
    add_channel(admin, "webhook", receiver.url)
    receiver.answers += [(200, {}), (429, {"Retry-After": "900"})]
    for usage in (DROPPED, HIT, DROPPED):
        reporting(usage)
    for _ in range(2):
        let_time_pass()
    assert types(receiver) == ["alert.opened", "alert.closed", "alert.closed", "alert.opened"]


def test_a_closing_notice_names_what_is_still_open_on_the_version(admin, receiver, reporting):
    add_channel(admin, "webhook", receiver.url)
    report(admin, *(event(DROPPED, model="anthropic:claude-opus-5-5", label="eu") for _ in range(50)))
    reporting(DROPPED)
    reporting(HIT)
    for _ in range(2):
        let_time_pass()
    last = json.loads(receiver.got[-1][1])
    assert last["title"] == "Closed: topics v1: Hit rate dropped (1 still open)"
    assert last["text"].endswith("on anthropic:claude-opus-5-5")


@pytest.mark.parametrize(("status", "attempts"), [(404, 1), (302, 1), (500, 10)])
def test_a_hopeless_notice_is_given_up_and_the_channel_says_why(admin, receiver, reporting, status, attempts):
    add_channel(admin, "webhook", receiver.url)
    receiver.answers += [(status, {"Location": receiver.url})] * 20
    reporting(DROPPED)
    for _ in range(12):
        let_time_pass()
    assert len(receiver.got) == attempts
    assert str(status) in call(admin, "GET", "alert-channels")["results"][0]["last_error"]


def test_a_worker_that_dies_while_sending_leaves_the_notice_to_another(
    admin, receiver, reporting, monkeypatch
):
    add_channel(admin, "webhook", receiver.url)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(delivery, "attempt", lambda *_: 1 / 0)
        reporting(DROPPED)
    delivery.deliver(Delivery.objects.get().pk)
    assert receiver.got == []
    let_time_pass()
    assert types(receiver) == ["alert.opened"]


def test_parallel_workers_open_one_alert_and_send_one_notice(transactional_db, admin, receiver, reporting):
    add_channel(admin, "webhook", receiver.url)
    report(admin, *(event(DROPPED) for _ in range(50)), event(HIT))

    def worker():
        watch.check()
        for pk in delivery.due().values_list("pk", flat=True):
            delivery.deliver(pk)
        connection.close()

    workers = [threading.Thread(target=worker) for _ in range(6)]
    for thread in workers:
        thread.start()
    for thread in workers:
        thread.join()
    assert (Alert.objects.count(), types(receiver)) == (1, ["alert.opened"])


def test_a_channels_url_and_secret_are_encrypted_and_never_shown_again(admin, receiver):
    created = add_channel(admin, "webhook", receiver.url)
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM alerts_channel")
        seen = [cursor.fetchall(), call(admin, "GET", "alert-channels"), call(admin, "GET", "team/audit")]
    assert "very-secret" not in str(seen)
    assert created["secret"] not in str(seen)
    assert call(admin, "POST", f"alert-channels/{created['id']}/test")["ok"]
    assert types(receiver) == ["test"]


def test_a_private_address_is_refused_when_saved_and_when_sent_to(admin, receiver, settings):
    created = add_channel(admin, "webhook", receiver.url)
    settings.ONDOL_ALLOWED_PRIVATE_HOSTS = []
    body = {"name": "other", "kind": "slack", "target": receiver.url}
    assert refusal(admin, "POST", "alert-channels", body, 400)["code"] == "address_refused"
    assert not call(admin, "POST", f"alert-channels/{created['id']}/test")["ok"]
    assert receiver.got == []


class LiveTraffic(Traffic):
    def api(self, method, path, body=None):
        answer = self.person.api.request(method, path, content=None if body is None else orjson.dumps(body))
        return answer.raise_for_status().json()


def test_on_the_live_server_a_model_swap_is_told_within_fifty_requests_and_a_minute(live_team, receiver):
    app = LiveTraffic(live_team.admin, days_ago=0.01, implicit_hit_rate=0.9)
    app.api("POST", "alert-channels", {"name": "On call", "kind": "webhook", "target": receiver.url})
    app.api("POST", "templates", {"name": "topics"})
    for model, layer in (("gemini:gemini-3.8-flash", None), ("openai:gpt-5.6-terra", without_markers)):
        number = app.api("POST", "templates/topics/versions", {"spec": spec_of(model=model)})["number"]
        app.api("PUT", "templates/topics/labels/production", {"version": number, "warm": False})
        app.send(50, alter=layer).report()

    eventually(lambda: receiver.got, seconds=60)
    (alert,) = app.api("GET", "alerts")["results"]
    assert json.loads(receiver.got[0][1])["alert"] == alert
    assert (alert["version"], alert["state"], alert["cause"]) == (2, "open", "model_changed")
    eventually(lambda: app.api("GET", "templates/topics/stats")["total"]["renders"] == 100, seconds=5)
