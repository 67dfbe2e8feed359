from playwright.sync_api import expect

from tests.support.browser import assert_accessible, assert_sound, sign_in
from tests.support.charts import HIT, STATS, calls, healthy_then_broken

PAINTED_IN = """(canvas, rgb) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((_, at) => at % 4 === 0 && rgb.every((part, n) => data[at + n] === part));
}"""


def wait_for_colour(page, canvas, rgb):
    page.wait_for_function(
        f"([canvas, rgb]) => ({PAINTED_IN})(canvas, rgb)", arg=[canvas.element_handle(), rgb]
    )


def test_a_newcomer_opens_the_demo_sees_what_a_broken_cache_costs_and_deletes_it(page, admin):
    sign_in(page, admin)
    page.goto("/")
    assert_accessible(page)
    page.get_by_role("button", name="Explore a demo team").click(timeout=60_000)
    expect(page.get_by_text("Simulated data.")).to_be_visible()
    assert_sound(page)

    page.get_by_role("link", name="A model swap breaks the cache").click()
    expect(page.locator("[data-figure=hit-rate]").nth(1)).to_have_text("0%")
    page.get_by_role("link", name="Compare versions").click()
    expect(page.get_by_text("v3 caches better than v2.")).to_be_visible()
    page.get_by_role("link", name="Alerts 1 open").click()
    expect(page.get_by_text("The model changed")).to_be_visible()

    for link, seen in {
        "A bad canary ends by itself": "That saves about $",
        "Two versions' answers, compared": "49 of 50 agree",
        "A healthy canary under way": "Healthy.",
    }.items():
        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name=link).click()
        expect(page.get_by_text(seen).first).to_be_visible()

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("button", name="Delete the demo").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete the demo").click()
    expect(page.get_by_role("button", name="Explore a demo team")).to_be_visible()


def test_charts_follow_the_theme_and_the_keyboard_and_keep_markup_as_text(page, admin):
    healthy_then_broken(admin)
    markup = "</script><img src=x>"
    calls(admin, 1, HIT, hours_ago=4, label=markup)
    sign_in(page, admin)
    page.goto(STATS + "?by=label")
    chart = page.locator("canvas[data-plot=rate]")
    wait_for_colour(page, chart, [0xD9, 0x63, 0x1E])
    chart.press("ArrowRight")
    expect(page.locator(".chart.rate [aria-live]")).to_contain_text(f"{markup}: 96.0%")
    chart.press("End")
    expect(page.locator(".chart.rate [aria-live]")).to_contain_text("production: 0%")
    page.emulate_media(color_scheme="dark")
    wait_for_colour(page, chart, [0xF3, 0x93, 0x55])
    assert page.locator("main img").count() == 0


def test_the_browser_tells_its_zone_and_a_reader_picks_dates_and_downloads_them(page, admin):
    healthy_then_broken(admin)
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Seoul"})
    sign_in(page, admin)
    page.goto("/t/acme/settings/alerts/")
    page.get_by_role("button", name="New channel").click()
    assert_accessible(page)
    page.goto(STATS + "?by=model")
    expect(page.get_by_text("By quarter of an hour, in Asia/Seoul.")).to_be_visible()
    page.get_by_text("Dates", exact=True).click()
    page.get_by_label("From", exact=True).fill("2020-01-01")
    page.get_by_role("button", name="Show").click()
    page.get_by_text("Export CSV").click()
    with page.expect_download() as started:
        page.get_by_role("link", name="Totals by model").click()
    assert started.value.suggested_filename == "topics-by-model.csv"
    assert "since=2020-01-01" in started.value.url
