"""The design system's tags. docs/frontend.md shows them in use."""

from django import template
from django.forms import BaseForm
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


@register.simple_tag(takes_context=True)
def page_link(context: template.Context, number: int) -> str:
    query = context["request"].GET.copy()
    query[context.get("page_key", "page")] = number
    return f"?{query.urlencode()}"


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


@register.simple_block_tag(takes_context=True)
def form_dialog(
    context: template.Context,
    content: str,
    element_id: str,
    title: str,
    button: str,
    form: BaseForm | None = None,
    action: str = "",
) -> str:
    """A dialog with `content` above the page's `form`. It opens by itself when that has errors."""
    form = context["form"] if form is None else form
    parts = {"introduction": content, "form": form, "action": action, "button": button}
    body = render_to_string("components/dialog_form.html", parts | {"csrf_token": context["csrf_token"]})
    return dialog(body, element_id, title, opened=form.errors)


@register.simple_block_tag(takes_context=True)
def page_header(
    context: template.Context, content: str, title: str, lead: str = "", under: str = "", level: int = 1
) -> str:
    """`content` is the buttons. `under` is the URL name of the sidebar's link that leads here."""
    parent = next((section for section in navigation.MAIN if section.url_name == under), None)
    parts = {"title": title, "lead": lead, "parent": parent, "level": level, "actions": content}
    return render_to_string("components/page_header.html", parts | {"team": context.get("team")})


@register.simple_block_tag
def table(content: str, *columns: str, actions: bool = False, style: str = "stacked", label: str = "") -> str:
    """A column is "Heading" or "Heading|classes". With a `label`, the keyboard can scroll the table."""
    headings = [column.partition("|")[::2] for column in columns]
    parts = {"rows": content, "columns": headings, "actions": actions, "style": style, "label": label}
    return render_to_string("components/table.html", parts)


@register.simple_block_tag
def more_menu(content: str, name: str, small: bool = True) -> str:
    return render_to_string("components/more_menu.html", {"items": content, "name": name, "small": small})
