from datetime import datetime, timedelta, timezone

import pytest
from django.template import Context, Template


def shown(expression, value):
    return Template("{{ value|" + expression + " }}").render(Context({"value": value}, autoescape=False))


@pytest.mark.parametrize("name", ["number", "compact", "percent", "usd", "time", "per_million|usd"])
@pytest.mark.parametrize("unknown", [None, ""])
def test_unknown_is_a_dash(name, unknown):
    assert shown(name, unknown) == "—"


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("number", {0: "0", 15012: "15,012", -0.2: "0", -3: "−3"}),
        ("compact", {9999: "9,999", 15012: "15K", 999_999: "1M", 5_755_200: "5.76M"}),
        (
            "percent",
            {0: "0%", 0.0002: "<0.1%", 0.9592: "95.9%", 0.9999: ">99.9%", 1: "100%", -0.25: "−25.0%"},
        ),
        (
            "usd",
            {
                0: "$0.00",
                0.5: "$0.50",
                0.0042: "$0.0042",
                1e-6: "<$0.0001",
                1234.567: "$1,234.57",
                -2: "−$2.00",
            },
        ),
    ],
)
def test_figures(name, texts):
    assert {value: shown(name, value) for value in texts} == texts


def test_a_time_names_its_zone_until_the_browser_rewrites_it():
    seoul = datetime(2027, 1, 2, 9, tzinfo=timezone(timedelta(hours=9)))
    assert ">2027-01-02 00:00 UTC<" in shown("time", seoul)


def test_backticks_become_code_and_markup_stays_text():
    assert shown("ticks", "Use `<b>`, <i>") == "Use <code>&lt;b&gt;</code>, &lt;i&gt;"
