"""The design system's tags. docs/frontend.md shows them in use."""

from django import template
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html

from frontend import navigation
from templates_app.library.models import Template

register = template.Library()

_CALLOUT_ICONS = {
    "success": "circle-check",
    "warning": "triangle-alert",
    "danger": "circle-alert",
    "error": "circle-alert",
}


@register.simple_tag(takes_context=True)
def team_url(context: template.Context, name: str, *args: object) -> str:
    return reverse(name, args=[context["team"].slug, *args])


@register.simple_tag(takes_context=True)
def template_links(context: template.Context, of: Template) -> list[navigation.Link]:
    return navigation.links(navigation.TEMPLATE, context["actor"], context["request"].path, of.name)


@register.simple_tag
def icon(name: str) -> str:
    """`name` is a line of assets/icons.txt."""
    sprite = static("dist/icons.svg")
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name)


@register.simple_tag
def stat(label: str, value: str, hint: str = "", tone: str = "") -> str:
    return format_html(
        '<div class="stat {}"><p class="stat-label">{}</p><p class="stat-value">{}</p>'
        '<p class="stat-hint">{}</p></div>',
        *(tone, label, value, hint),
    )


@register.simple_tag
def copy_button(text: str = "", label: str = "Copy") -> str:
    return format_html(
        '<button type="button" class="button quiet small square" data-copy="{0}" aria-label="{1}" '
        'title="{1}">{2}</button>',
        *(text, label, icon("copy")),
    )


@register.inclusion_tag("components/removal.html")
def removal(url: str, verb: str, name: str, consequence: str) -> dict[str, str]:
    """A row's button that asks first, then posts to `url`."""
    return {"url": url, "verb": verb, "name": name, "consequence": consequence}


@register.simple_block_tag
def snippet(content: str, label: str = "Copy") -> str:
    return format_html('<div class="snippet"><pre>{}</pre>{}</div>', content, copy_button(label=label))


@register.simple_block_tag
def callout(content: str, tone: str = "info") -> str:
    symbol = icon(_CALLOUT_ICONS.get(tone, "info"))
    return format_html('<div class="callout {}">{}<div>{}</div></div>', tone, symbol, content)


@register.simple_block_tag
def empty_state(content: str, icon_name: str, title: str) -> str:
    return format_html('<div class="empty">{}<h2>{}</h2>{}</div>', icon(icon_name), title, content)


@register.simple_block_tag
def dialog(content: str, element_id: str, title: str, opened: object = False, wide: bool = False) -> str:
    context = {"content": content, "id": element_id, "title": title, "opened": opened, "wide": wide}
    return render_to_string("components/dialog.html", context)
