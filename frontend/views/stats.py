"""Hit rates: the team's overview, a template's page, two versions side by side, and the downloads."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from frontend.pages import paginate, team_page
from frontend.reporting import comparison, spreadsheet
from frontend.reporting.groups import StatsGroup, grouping_of, groups_of, name_of
from frontend.reporting.plots import ChartData, marks_of
from frontend.reporting.ranges import calls_span, range_of
from templates_app.alerts.alerts import list_alerts
from templates_app.demo.demo import tour_of
from templates_app.errors import NotFound
from templates_app.library.models import Template
from templates_app.library.templates import get_template
from templates_app.teams.access import Actor
from templates_app.usage.reports.overview import team_overview
from templates_app.usage.reports.stats import GROUPS, template_stats


@team_page
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    shown = range_of(request, actor.team)
    found, alerts = team_overview(actor, shown.period), list_alerts(actor, "open")
    context = {
        "range": shown,
        "total": found.total,
        "page": paginate(request, found.templates),
        "most_wasted": max((row.figures.wasted_usd or 0 for row in found.templates[:1]), default=0),
        "alerts": alerts,
        "alerted": {alert.template for alert in alerts},
        "deleted": set(actor.team.templates.filter(deleted=True).values_list("name", flat=True)),
        "reporting": calls_span(actor.team),
        "has_templates": Template.objects.filter(team=actor.team, deleted=False).exists,
        "tour": tour_of(actor.team) if actor.team.simulated else None,
    }
    return render(request, "overview/overview.html", context)


@team_page
def overview_csv(request: HttpRequest, actor: Actor) -> HttpResponse:
    rows = team_overview(actor, range_of(request, actor.team).period).templates
    return spreadsheet.download(
        actor.team,
        f"{actor.team.slug}-overview",
        ["template", "title", "main_cause", "renders", *spreadsheet.FIGURES],
        ([row.name, row.title, row.cause, row.renders, *spreadsheet.cells_of(row.figures)] for row in rows),
    )


@team_page
def hit_rate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    shown, by = range_of(request, actor.team), grouping_of(request)
    stats = template_stats(actor, name, shown.period)
    total, groups = stats.total(), groups_of(stats, by)
    context = {
        "template": stats.template,
        "range": shown,
        "by": by,
        "groupings": list(GROUPS),
        "total": total,
        "alerts": list_alerts(actor, "open", name),
    }
    if not total.figures.requests:
        reported = calls_span(actor.team, stats.template)
        return render(request, "stats/quiet.html", context | {"ever_reported": reported})
    timeline, marks = ChartData(actor, stats.template, shown, by), marks_of(actor, stats)
    focus = next((group for group in groups if group.name == request.GET.get("why")), None)
    page = paginate(request, groups)
    return render(
        request,
        "stats/hit_rate.html",
        context
        | {
            "plots": timeline.plots(groups, marks),
            "bucket": timeline.bucket,
            "marks": marks,
            "drawn": [group for group in groups if group.colour],
            "page": page,
            "called": [group for group in page if group.row.figures.requests],
            "called_in_all": sum(bool(group.row.figures.requests) for group in groups),
            "focus": focus,
            "explained": focus.row if focus else total,
        },
    )


@team_page
def side_by_side(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    shown = range_of(request, actor.team)
    stats = template_stats(actor, name, shown.period)
    models = dict(stats.template.versions.order_by("-number").values_list("number", "model"))
    context: dict[str, object] = {"template": stats.template, "range": shown, "versions": models.items()}
    if len(models) > 1:
        rows = {row.key: row for row in stats.rows("version")}
        likely = sorted(models, key=lambda number: not (number in rows and rows[number].figures.requests))
        new_number = _chosen(request, "new", likely)
        others = [number for number in likely if number != new_number]
        old_number = _chosen(request, "old", [*others, new_number])
        if not request.GET.get("new") and not request.GET.get("old"):
            old_number, new_number = sorted((old_number, new_number))
        old, new = sides = [
            StatsGroup(name_of(number), rows.get(number) or stats.empty_row(number), colour)
            for number, colour in ((old_number, "series-2"), (new_number, "series-1"))
        ]
        context |= {
            "old": old,
            "new": new,
            "sides": sides,
            "lines": comparison.lines_of(old.row.figures, new.row.figures),
            "verdict": comparison.verdict_on(old.name, old.row.figures, new.name, new.row.figures),
        }
    return render(request, "stats/compare.html", context)


def _chosen(request: HttpRequest, side: str, numbers: list[int]) -> int:
    asked = request.GET.get(side) or str(numbers[0])
    if asked not in map(str, numbers):
        raise NotFound("unknown_version", "This template has no such version.")
    return int(asked)


@team_page
def totals_csv(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    by = grouping_of(request)
    rows = template_stats(actor, name, range_of(request, actor.team).period).rows(by)
    return spreadsheet.download(
        actor.team,
        f"{name}-by-{by}",
        [by, "renders", *spreadsheet.FIGURES],
        ([row.key, row.renders, *spreadsheet.cells_of(row.figures)] for row in rows),
    )


@team_page
def timeline_csv(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    shown, by = range_of(request, actor.team), grouping_of(request)
    timeline = ChartData(actor, get_template(actor, name), shown, by)
    return spreadsheet.download(
        actor.team,
        f"{name}-by-{by}-and-{timeline.bucket}",
        ["start", by, *spreadsheet.FIGURES],
        ([one.start.isoformat(), one.key, *spreadsheet.cells_of(one.figures)] for one in timeline.points),
    )


@team_page
def misses_csv(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    by = grouping_of(request)
    rows = template_stats(actor, name, range_of(request, actor.team).period).rows(by)
    columns = ["cause", "requests", "request_share", "tokens", "cost_usd", "detail", "next_step"]
    return spreadsheet.download(
        actor.team,
        f"{name}-misses-by-{by}",
        [by, *columns],
        ([row.key, *(getattr(miss, column) for column in columns)] for row in rows for miss in row.misses),
    )


urlpatterns = [
    path("templates/<str:name>/stats/", hit_rate, name="template-stats"),
    path("templates/<str:name>/stats/compare/", side_by_side, name="template-stats-compare"),
    path("templates/<str:name>/stats/totals.csv", totals_csv, name="template-stats-totals"),
    path("templates/<str:name>/stats/timeline.csv", timeline_csv, name="template-stats-timeline"),
    path("templates/<str:name>/stats/misses.csv", misses_csv, name="template-stats-misses"),
    path("overview/", overview, name="overview"),
    path("overview/templates.csv", overview_csv, name="overview-csv"),
]
