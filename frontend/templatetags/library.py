"""Tags that show templates, labels, versions and their diffs wherever they appear."""

from collections.abc import Iterable
from datetime import timedelta
from html import escape
from typing import Any

from django import template
from django.db.models import Exists, OuterRef
from django.utils import timezone
from django.utils.safestring import SafeString

from frontend.diffs import DiffLine
from templates_app.library.canaries import saving_in_words, terms_in_words
from templates_app.library.models import Label, LabelMove, LabelRequest, Template
from templates_app.library.targets import is_served
from templates_app.library.verdicts import errors_of, new_findings, retirements, verdict_of
from templates_app.serving.approvals import list_requests
from templates_app.usage.reports.figures import Figures

PRODUCTION = "production"
REQUESTS_SHOWN = 3
DECLINED_SHOWN_FOR = timedelta(days=7)

register = template.Library()

_ELEMENTS = {"same": "span", "removed": "del", "added": "ins"}


@register.filter
def production_first(labels: Iterable[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: (label.name != PRODUCTION, label.name))


register.filter("blocking_errors", errors_of)
register.filter(new_findings)
register.filter(saving_in_words)
register.filter(terms_in_words)


@register.inclusion_tag("versions/live_findings.html", takes_context=True)
def live_findings(context: template.Context, of: Template) -> dict[str, Any]:
    labelled = of.versions.filter(is_served()).order_by("-number")
    live = []
    for version in labelled.defer("report_text"):
        retiring = [each for each in verdict_of(version).findings if each.code == "retiring_model"]
        if found := [*new_findings(version), *retiring]:
            live.append((version, found))
    return {"team": context["team"], "template": of, "live": live}


@register.inclusion_tag("library/retirements.html", takes_context=True)
def retiring_models(context: template.Context) -> dict[str, Any]:
    return {"team": context["team"], "retirements": retirements(context["actor"])}


@register.inclusion_tag("library/label.html")
def label_badge(name: str, protected: bool = False, number: int | None = None) -> dict[str, Any]:
    return {"name": name, "protected": protected, "number": number}


@register.inclusion_tag("library/hit_rate.html")
def hit_rate(figures: Figures | None) -> dict[str, Any]:
    return {"figures": figures}


@register.inclusion_tag("versions/waiting.html", takes_context=True)
def waiting_requests(context: template.Context, of: Template | None = None) -> dict[str, Any]:
    """The label moves that wait for an admin, in the team or in one template.

    Its editor also sees a declined one, for a week or until they ask again or the label moves.
    """
    actor = context["actor"]
    requests = list_requests(actor, of.name if of else "")
    own = requests.filter(requested_by=actor.name)
    same_label = {"template": OuterRef("template"), "label": OuterRef("label")}
    moves = LabelMove.objects.exclude(kind=LabelMove.Kind.CANARY_CHANGE)
    declined = (
        own.filter(state=LabelRequest.State.DECLINED, decided_at__gt=timezone.now() - DECLINED_SHOWN_FOR)
        .exclude(decided_by=actor.name)
        .exclude(Exists(own.filter(**same_label, requested_at__gt=OuterRef("decided_at"))))
        .exclude(Exists(moves.filter(**same_label, moved_at__gt=OuterRef("decided_at"))))
    )
    waiting = requests.filter(state=LabelRequest.State.PENDING)
    shown = list(waiting[:REQUESTS_SHOWN])
    more = waiting.count() - len(shown)
    return {
        "team": context["team"],
        "can": context["can"],
        "waiting": shown,
        "more": more,
        "declined": declined[:REQUESTS_SHOWN],
    }


@register.filter
def diff_lines(lines: Iterable[DiffLine]) -> SafeString:
    """There can be many thousands, which a template's loop would take seconds over."""
    return SafeString("".join(map(_html, lines)))


def _html(line: DiffLine) -> str:
    words = "".join(
        f"<mark>{escape(text).replace(chr(13), '␍')}</mark>" if is_marked else escape(text.rstrip("\r"))
        for text, is_marked in line.words
    )
    element = _ELEMENTS[line.kind]
    numbers = f'data-old="{line.old_number or ""}" data-new="{line.new_number or ""}"'
    return f'<div class="diff-line {line.kind}" {numbers}><{element}>{words}</{element}></div>'
