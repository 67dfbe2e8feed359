"""A team's library with something of everything, for tests that look at whole pages."""

from templates_app.library import labels, partials, templates
from templates_app.library.versions import save_version
from templates_app.serving import approvals
from templates_app.serving.promote import move_label
from templates_app.warming.schedules import create_schedule
from tests.support.library import LONG, publish, spec_of

GOOD = "{% include 'house-style' %}\n" + LONG + "Post: {{ post }}"


def stock(site, editor, text=""):
    """`topics` serves version 2. Version 3 is blocked, and 4 waits for approval. `text` goes in all free text."""
    admin = site.admin
    site.connect()
    partials.create_partial(admin.actor, "house-style", f"Be brief.\nUse plain words. {text}")
    templates.create_template(
        admin.actor, "topics", f"Topic classifier {text}", ["moderation", f"batch {text}"]
    )
    for number, content in enumerate([LONG + "{{ post }}", GOOD], 1):
        save_version(
            editor.actor, "topics", spec_of(content), f"{('First', 'Second')[number - 1]} draft {text}"
        )
        move_label(admin.actor, "topics", "production", number)
        site.ask_every(20, 5)
    site.ask_every(400, 30)
    site.wait(5)
    save_version(editor.actor, "topics", spec_of("{{ post }}" + LONG), f"Put the post first {text}")
    newer = GOOD.replace("Rule 3: read", f"Rule 3: {text} skim") + " in {{ language }}"
    partials.save_partial_version(editor.actor, "house-style", f"Be brief.\nUse short words. {text}", text)
    save_version(editor.actor, "topics", spec_of(newer), f"Answer in the reader's language {text}")
    move_label(admin.actor, "topics", "staging", 4)
    labels.protect_label(admin.actor, "topics", "production", True)
    create_schedule(admin.actor, "topics", "58 8 * * mon-fri", "Asia/Seoul")
    publish(editor, "support.triage", spec_of())
    publish(editor, "support.replies.refund", spec_of(), label=None)
    templates.create_template(editor.actor, "search.rewrite", "Query rewriter", ["batch"])
    note = f"The callers send it since Monday. {text}"
    return approvals.request_move(editor.actor, "topics", "production", 4, force=True, note=note)
