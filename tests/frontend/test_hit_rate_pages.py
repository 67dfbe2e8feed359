import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from templates_app.library.templates import update_template
from templates_app.usage import renders
from tests.support.charts import (
    HIT,
    STATS,
    WRITE,
    calls,
    healthy_then_broken,
    html_of,
    plots_of,
    sheet,
    table,
    text_of,
)
from tests.support.library import MODEL, call, publish, spec_of
from tests.support.shelf import queries_for
from tests.support.usage import claude_usage, event, report, stats

OVERVIEW = "/t/acme/overview/"


@pytest.fixture
def topics(admin):
    publish(admin, "topics", spec_of())


@pytest.fixture
def broken(admin):
    healthy_then_broken(admin)


def known(series):
    return [value for value in series["values"] if value is not None]


def test_each_version_stands_against_its_ceiling_and_a_loss_shows_as_a_loss(admin, broken):
    html = html_of(admin, STATS)
    new, old = table(html, "groups")
    assert old[:5] == [f"v1{MODEL}", "60", "96.0%", "96.0%", "20.0%"]
    assert new[:4] == [f"v2{MODEL}", "50", "0%", "96.0%"]
    assert new[8] == "$0.12 loss"
    assert "Hit rate by version v2 0% Loses money v1 96.0% Near its ceiling" in text_of(html)
    assert table(html, "latency") == [["v2", "—", "900 ms"], ["v1", "300 ms", "—"]]


def test_the_charts_add_up_to_the_api_and_leave_gaps_where_there_were_no_calls(admin, broken):
    plots = plots_of(html_of(admin, STATS))
    bars = [series for series in plots["cost"]["series"] if series["look"] == "bar"]
    assert sum(sum(known(bar)) for bar in bars) == pytest.approx(stats(admin)["total"]["cost_usd"])
    first = plots["rate"]["series"][0]
    assert (first["name"], set(first["values"])) == ("v1", {None, 0.96})


def test_promotions_model_changes_and_alerts_are_marked_where_they_happened(admin, broken):
    calls(admin, 3, HIT, hours_ago=0.5, version=2, model="anthropic:claude-opus-5-5", label="production")
    plot = plots_of(html_of(admin, STATS))["rate"]
    assert [mark["short"] for mark in plot["marks"]] == ["Alert", "New model", "v1", "v2"]
    second = next(series for series in plot["series"] if series["name"] == "v2")
    assert [second["values"][int(mark["at"])] for mark in plot["marks"][:2]] == [0, 0.96]


def test_calls_group_by_model_and_by_label(admin, broken):
    calls(admin, 5, HIT)
    by_label = table(html_of(admin, STATS + "?by=label"), "groups")
    assert [row[:2] for row in by_label] == [["production", "110"], ["No label", "5"]]
    assert [row[:2] for row in table(html_of(admin, STATS + "?by=model"), "groups")] == [[MODEL, "115"]]


def test_why_it_missed_gives_each_cause_its_cost_and_next_step(admin, broken):
    worst = stats(admin)["versions"][-1]["misses"][0]
    shown = text_of(html_of(admin, STATS + "?why=v2"))
    assert worst["next_step"].replace("`", "") in shown
    assert f"${worst['cost_usd']:.2f}" in shown
    assert worst["next_step"].replace("`", "") not in text_of(html_of(admin, STATS + "?why=v1"))


def test_what_is_unknown_is_a_dash_and_an_estimate_says_so(admin, topics):
    calls(admin, 2, {"prompt_tokens": 6000, "completion_tokens": 5}, model="compatible:home-made")
    html = html_of(admin, STATS)
    ((_, requests, rate, ceiling, *others),) = table(html, "groups")
    assert (requests, rate, set(others)) == ("2", "—", {"—"})
    assert ceiling.endswith("est.")
    assert "No price is known for 2 requests" in html
    assert "$0" not in text_of(html)
    (row,) = sheet(admin, STATS + "totals.csv")
    assert (row["requests"], row["token_hit_rate"], row["cost_usd"]) == ("2", "", "")


def test_a_cost_without_cache_counts_is_an_estimate_wherever_it_shows(admin, topics):
    publish(admin, "topics", spec_of())
    calls(admin, 30, HIT)
    calls(admin, 30, {"prompt_tokens": 6000, "completion_tokens": 5}, version=2, model="openai-chat:gpt-4o")
    html = html_of(admin, STATS)
    rows = {row[0][:2]: row[-4:-1] for row in table(html, "groups")}
    assert ["est." in cell for cell in rows["v2"] + rows["v1"]] == [True] * 3 + [False] * 3
    assert "(estimated)" in "".join(
        text for each in plots_of(html)["each"]["series"] for text in each["texts"]
    )
    ((*_, cost, saving),) = table(html_of(admin, OVERVIEW), "ranking")
    assert cost.endswith("est.") and saving.endswith("est.")
    assert rows["v2"][0] in text_of(html_of(admin, STATS + "compare/?old=1&new=2"))


def test_renders_without_reports_are_pointed_out(admin, topics):
    assert "No usage reported yet" in html_of(admin, STATS)
    for _ in range(20):
        call(admin, "POST", "templates/topics/render", {"variables": {"post": "Hi"}})
    renders.flush()
    assert "20 renders, and no reports" in html_of(admin, STATS)
    assert table(html_of(admin, OVERVIEW), "ranking") == [
        ["topics", "20 renders, no reports", "—", "—", "0", "—", "—"]
    ]
    calls(admin, 2, HIT)
    html = html_of(admin, STATS)
    assert table(html, "reporting") == [["v1", "20", "2", "10.0%"]]
    assert "Only 10.0% of 20 renders were reported" in html


def test_a_range_leaves_out_older_calls(admin, topics):
    calls(admin, 3, HIT, hours_ago=24 * 10)
    assert "No calls in this range" in html_of(admin, STATS)
    assert "No calls in this range" in html_of(admin, OVERVIEW)
    calls(admin, 2, HIT, hours_ago=2)
    counts = [
        table(html_of(admin, f"{STATS}?range={name}"), "groups")[0][1] for name in ("24h", "30d", "all")
    ]
    assert counts == ["2", "5", "5"]


def test_days_are_the_readers_own(admin, topics):
    evening = (datetime.now(UTC) - timedelta(days=20)).replace(hour=20)
    report(admin, event(HIT, at=evening), event(HIT))
    next_day = f"{evening + timedelta(days=1):%Y-%m-%d}"
    that_day = f"{STATS}totals.csv?since={next_day}&until={next_day}"
    assert sheet(admin, that_day) == []
    admin.pages.cookies["zone"] = "Asia/Seoul"
    assert [row["requests"] for row in sheet(admin, that_day)] == ["1"]
    assert sheet(admin, STATS + "timeline.csv?range=30d")[0]["start"] == f"{next_day}T00:00:00+09:00"


def test_the_hour_that_a_change_of_the_clocks_repeats_is_drawn_twice(admin, topics):
    first = datetime(2026, 10, 25, 0, 30, tzinfo=UTC)
    with time_machine.travel(first + timedelta(days=3)):
        report(admin, event(WRITE, at=first), event(HIT, at=first + timedelta(hours=1)))
        admin.pages.cookies["zone"] = "Europe/Berlin"
        plot = plots_of(html_of(admin, STATS))["rate"]
    drawn = zip(plot["starts"], plot["series"][0]["values"], strict=True)
    assert [pair for pair in drawn if pair[1] is not None] == [
        ("2026-10-25T02:00:00", 0),
        ("2026-10-25T02:00:00", 0.96),
    ]


def test_odd_addresses_get_an_answer(admin, broken):
    admin.pages.cookies["zone"] = "../nowhere"
    for query, status in {
        "?range=%00&by=%00&why=%00": 200,
        "?since=9999-12-31&until=0001-01-01": 200,
        "?since=2990-01-01&until=2991-01-01": 200,
        "timeline.csv?since=2990-01-01&until=2991-01-01": 200,
        "?since=yesterday": 400,
        "compare/?old=2&new=2": 200,
        "compare/?old=9": 404,
        "compare/?new=" + "9" * 5000: 404,
    }.items():
        assert admin.pages.get(STATS + query).status_code == status, query


def test_two_versions_stand_side_by_side(admin, broken):
    html = html_of(admin, STATS + "compare/")
    assert "v2 caches worse than v1." in html
    lines = {line[0]: line[1:] for line in table(html, "sides")}
    assert lines["Hit rate"] == ["96.0%", "0%", "−96.0 points"]
    assert lines["Cost per request"][2].endswith("×")
    assert "v1 caches better than v2." in html_of(admin, STATS + "compare/?old=2&new=1")


def test_a_comparison_says_when_the_traffic_cannot_tell(admin, topics):
    assert "Nothing to compare yet" in html_of(admin, STATS + "compare/")
    publish(admin, "topics", spec_of(params={"max_tokens": 9}))
    calls(admin, 40, HIT)
    idle = {line[0]: line[2] for line in table(html_of(admin, STATS + "compare/"), "sides")}
    assert (idle.pop("Requests"), set(idle.values())) == ("0", {"—"})
    calls(admin, 3, WRITE, version=2)
    assert "Too little traffic to tell." in html_of(admin, STATS + "compare/")
    calls(admin, 40, HIT, version=2)
    assert "too close to tell apart" in html_of(admin, STATS + "compare/")


def test_the_overview_ranks_by_money_wasted_and_not_by_traffic(admin, broken):
    publish(admin, "busy", spec_of())
    calls(admin, 200, claude_usage(uncached=9000, read=4800), template="busy")
    worst, busy = table(html_of(admin, OVERVIEW), "ranking")
    assert (worst[0], busy[:2]) == ("topics Alert", ["busy", "$0.00"])
    assert [row["template"] for row in sheet(admin, OVERVIEW + "templates.csv")] == ["topics", "busy"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "＝1+1", "a;=1+1", 'a;"=1+1'])
def test_users_text_is_no_formula_in_a_download(admin, topics, text):
    update_template(admin.actor, "topics", title=text)
    calls(admin, 1, WRITE, label=f"\t{text}")
    for path in (
        OVERVIEW + "templates.csv",
        *(f"{STATS}{name}.csv?by=label" for name in ("totals", "misses")),
    ):
        content = admin.pages.get(path).content.decode("utf-8-sig")
        cells = [
            cell for sign in ",;" for row in csv.reader(io.StringIO(content), delimiter=sign) for cell in row
        ]
        formulas = [cell for cell in cells if cell.strip().startswith(tuple("=＝+-@"))]
        assert all(float(cell) < 0 for cell in formulas)
        assert text.removeprefix("a;").strip('"') in content
    assert float(sheet(admin, STATS + "totals.csv")[0]["net_saving_usd"]) < 0


def test_more_versions_and_templates_take_no_more_queries(admin, broken):
    paths = (STATS, STATS + "?by=label", STATS + "compare/", OVERVIEW, "/t/acme/alerts/")
    paths = [path.removeprefix("/t/acme/") for path in paths]
    few = [queries_for(admin, path) for path in paths]
    for number in range(3, 9):
        publish(admin, "topics", spec_of(f"Edition {number}. {{{{ post }}}}"))
        publish(admin, f"other-{number}", spec_of("{{ post }}"))
        calls(admin, 2, HIT, version=number, label=f"label-{number}")
        calls(admin, 2, HIT, template=f"other-{number}")
    assert [queries_for(admin, path) for path in paths] == few
    costs = plots_of(html_of(admin, STATS))["cost"]["series"]
    assert [series["name"] for series in costs] == [
        *(f"v{n}" for n in range(3, 9)),
        "Others",
        "With no cache",
    ]


def test_a_long_table_has_pages_and_the_totals_cover_them_all(admin, topics):
    report(admin, *(event(HIT, label=f"label-{n}") for n in range(53)))
    first, second = (html_of(admin, f"{STATS}?by=label&page={page}") for page in (1, 2))
    assert [len(table(html, name)) for html in (first, second) for name in ("groups", "latency")] == [
        50, 50, 3, 3,
    ]  # fmt: skip
    assert "The charts show 6 of 53 labels" in text_of(second)
