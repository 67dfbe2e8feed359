from templates_app.alerts import watch
from templates_app.alerts.models import Alert, Channel
from tests.support.charts import healthy_then_broken, html_of, text_of
from tests.support.library import publish, spec_of
from tests.support.usage import Feed, claude_usage, event, report

ALERTS = "/t/acme/alerts/"
CHANNELS = "/t/acme/settings/alerts/"
ONLY_ALERTS = {"subscriptions": ["alerts"]}


def test_an_alert_shows_its_next_step_and_counts_until_it_is_closed_by_hand(admin, viewer):
    assert "Nothing to watch yet" in html_of(admin, ALERTS)
    healthy_then_broken(admin)
    alert = Alert.objects.get()
    shown = text_of(html_of(viewer, ALERTS))
    assert alert.next_step.replace("`", "") in shown
    assert "Close alert" not in shown
    assert "Alerts 1 open" in text_of(html_of(viewer, "/t/acme/settings/"))

    after = text_of(admin.pages.post(f"{ALERTS}{alert.pk}/close/", follow=True).content.decode())
    assert "No open alerts" in after
    assert "Alerts 1 open" not in after
    assert "It was closed by hand" in html_of(viewer, ALERTS + "?state=closed")


def test_a_webhooks_secret_shows_once_and_its_url_never(admin, simulator):
    fields = {
        "name": "On call",
        "kind": "webhook",
        "target": f"{simulator.url}/hook/private-path",
    } | ONLY_ALERTS
    first = admin.pages.post(CHANNELS, fields, follow=True).content.decode()
    channel = Channel.objects.get()
    later = html_of(admin, CHANNELS) + html_of(admin, f"{CHANNELS}{channel.pk}/edit/")
    assert channel.secret in first
    assert channel.secret not in later
    assert "private-path" not in first + later


def test_a_channel_is_tested_renamed_and_deleted(admin, simulator):
    url = f"{simulator.url}/no-such-hook"
    admin.pages.post(CHANNELS, {"name": "Chat", "kind": "slack", "target": url} | ONLY_ALERTS)
    here = f"{CHANNELS}{Channel.objects.get().pk}/"
    assert b"The test was not delivered" in admin.pages.post(here + "test/", follow=True).content
    assert "Failed:" in html_of(admin, CHANNELS)
    admin.pages.post(here + "edit/", {"name": "Team chat", "target": ""} | ONLY_ALERTS)
    assert [(channel.name, channel.target) for channel in Channel.objects.all()] == [("Team chat", url)]
    admin.pages.post(here + "delete/")
    assert not Channel.objects.exists()


def test_subscriptions_are_chosen_and_a_page_left_open_keeps_a_teammates_choice(admin, simulator):
    fields = {"name": "Chat", "kind": "slack", "target": simulator.url}
    assert admin.pages.post(CHANNELS, fields).context["form"].errors == {
        "subscriptions": ["Choose at least one."]
    }
    admin.pages.post(CHANNELS, fields | {"subscriptions": ["moves", "saves"]})
    assert "Saves, label moves" in html_of(admin, CHANNELS)
    here = f"{CHANNELS}{Channel.objects.get().pk}/edit/"
    shown = {"name": "Chat", "subscriptions": ["saves", "moves"], "initial-subscriptions": ["saves", "moves"]}
    assert html_of(admin, here).count('name="initial-subscriptions"') == 2
    admin.pages.post(here, shown | {"subscriptions": ["alerts", "canaries"]})
    admin.pages.post(here, shown | {"name": "Releases"})
    assert [*Channel.objects.values_list("name", "subscriptions")] == [("Releases", ["alerts", "canaries"])]


def test_a_bad_address_is_refused_on_its_field(admin):
    response = admin.pages.post(
        CHANNELS, {"name": "Chat", "kind": "slack", "target": "not a url"} | ONLY_ALERTS
    )
    assert list(response.context["form"].errors) == ["target"]
    assert not Channel.objects.exists()


def test_a_page_that_shows_only_the_newest_alerts_links_to_the_rest(admin):
    for _ in range(4):
        number = publish(admin, "topics", spec_of(), label=None).number
        usages = [claude_usage(read=4800)] + [claude_usage(5000)] * 30
        report(admin, *(event(usage, number, label=f"v{number}") for usage in usages))
    watch.check()
    assert f'href="{ALERTS}">See all 4 open alerts' in html_of(admin, "/t/acme/overview/")
    assert f'{ALERTS}?template=topics">See all 4' in html_of(admin, "/t/acme/templates/topics/stats/")
    assert html_of(admin, f"{ALERTS}?template=topics").count("<article") == 4
    assert "<article" not in html_of(admin, f"{ALERTS}?template=other")


def test_the_advice_for_an_expired_cache_fits_the_versions_lifetime(admin):
    for ttl, advice in (("5m", "Set `cache.ttl` to `auto`"), ("auto", "The planner already picks")):
        number = publish(admin, "topics", spec_of(cache={"ttl": ttl}), label=None).number
        Feed(admin)([claude_usage(written=4800)] * 60, gap_s=7200, version=number)
        alert = Alert.objects.get(number=number)
        assert (alert.cause, alert.next_step[: len(advice)]) == ("expired", advice)
