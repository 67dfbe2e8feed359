"""The lines of a diff. There can be many thousands, which a template's loop would take seconds over."""

from html import escape

from django import template
from django.utils.safestring import SafeString

from frontend.diffs import Line

FOLD_END_LINES = 100

register = template.Library()

_ELEMENTS = {"same": "span", "removed": "del", "added": "ins"}


@register.filter
def diff_lines(lines: list[Line]) -> SafeString:
    return SafeString("".join(map(_html, lines)))


@register.filter
def folded_lines(lines: list[Line]) -> SafeString:
    """A long fold keeps only its ends, so that a page grows with the change and not with the text."""
    left_out = len(lines) - 2 * FOLD_END_LINES
    if left_out < FOLD_END_LINES:
        return diff_lines(lines)
    gap = SafeString(f'<p class="diff-gap">{left_out:,} unchanged lines are left out here</p>')
    return diff_lines(lines[:FOLD_END_LINES]) + gap + diff_lines(lines[-FOLD_END_LINES:])


def _html(line: Line) -> str:
    words = "".join(
        f"<mark>{escape(text).replace(chr(13), '␍')}</mark>" if is_marked else escape(text.rstrip("\r"))
        for text, is_marked in line.words
    )
    element = _ELEMENTS[line.kind]
    numbers = f'data-old="{line.old_number or ""}" data-new="{line.new_number or ""}"'
    return f'<div class="diff-line {line.kind}" {numbers}><{element}>{words}</{element}></div>'
