"""Every URL, page and API, as each role, as another team's admin and signed out. A new URL needs a row.

A row says who is allowed, then the call and its body. `{name}` is one of the things that `world` makes. Other
roles must get a 403, another team a 404, and a stranger a 401 or the sign-in page. On the way, users' markup
must stay text, every change must reach the audit log, and the API's answers must fit its OpenAPI schema.
"""

import pytest
from django.test import Client
from django.utils.timezone import now

from ondol.simulator import API_KEY
from templates_app.alerts.channels import create_channel
from templates_app.alerts.models import Alert, Kind, Measure
from templates_app.connections.connections import create_connection
from templates_app.library import labels, partials, templates
from templates_app.library.versions import save_version
from templates_app.serving import approvals
from templates_app.serving.canaries import end_canary, put_canary
from templates_app.serving.promote import move_label
from templates_app.teams import first_admin, invitations, keys, overrides, teams
from templates_app.warming.sending.schedules import create_schedule
from templates_app.warming.sending.warm_ups import warm_version
from tests.support.access import (
    ADMIN,
    ANY_ROLE,
    ANY_USER,
    APP,
    EDITOR,
    MARKUP,
    PUBLIC,
    VIEWER,
    api,
    faults_of,
    page,
    urls_without_a_row,
)  # fmt: skip
from tests.support.cast import join
from tests.support.evaluation import stopped_run
from tests.support.library import LONG, MODEL, publish, spec_of

SPEC = spec_of("Hello {{ post }}")
EVENT = {
    "template": "topics",
    "version": 2,
    "model": MODEL,
    "id": "1",
    "usage": {"input_tokens": 9, "output_tokens": 1},
}
CONNECTION = {"name": "new", "api_key": "key"}
UPLOAD = {"files": [{"name": "new.txt", "text": "Hello"}]}
TRIAL = {"version": 1, "values": {"post": '"Hi"'}}
RUN_FORM = {"old": "1", "new": "2", "equals": "on"}

ROWS = [
    # The server
    page(PUBLIC, "GET /healthz"),
    page(PUBLIC, "GET /readyz"),
    api(PUBLIC, "GET openapi.json"),
    api(PUBLIC, "GET docs"),
    api(PUBLIC, "GET /api/mistyped", status=404),
    # Accounts
    page(PUBLIC, "GET /setup/{setup_token}"),
    page(PUBLIC, "GET /join/{invitation_token}"),
    page(PUBLIC, "GET /accounts/login/"),
    page(PUBLIC, "POST /accounts/logout/"),
    page(PUBLIC, "GET /accounts/inactive/"),
    page(PUBLIC, "GET /accounts/password/reset/"),
    page(PUBLIC, "GET /accounts/password/reset/sent/"),
    page(PUBLIC, "GET /accounts/password/reset/key/1-wrong/"),
    page(PUBLIC, "GET /accounts/password/reset/done/"),
    page(PUBLIC, "GET /accounts/oidc/unset/login/", status=404),
    page(PUBLIC, "GET /accounts/oidc/unset/login/callback/", status=404),
    page(PUBLIC, "GET /accounts/oidc/cancelled/"),
    page(ANY_USER, "GET /accounts/"),
    page(ANY_USER, "GET /accounts/password/change/"),
    page(ANY_USER, "GET /accounts/password/set/"),
    # Teams
    page(ANY_USER, "GET /"),
    page(ANY_USER, "GET /teams/new/"),
    page(ANY_USER, "POST /teams/new/", {"name": "New"}),
    page(VIEWER, "GET /t/acme/"),
    page(VIEWER, "GET settings/"),
    page(ADMIN, "POST settings/", {"name": "New", "stranded_tokens": 1, "cacheable_tokens": 1}),
    page(ADMIN, "POST settings/delete/", {"slug": "acme"}, logged=False),
    page(VIEWER, "GET settings/members/"),
    page(ADMIN, "POST settings/members/", {"email": "new@example.com", "role": "admin"}),
    page(ADMIN, "POST settings/members/{member}/role/", {"role": "admin"}),
    page(ADMIN, "POST settings/members/{member}/remove/"),
    page(ADMIN, "POST settings/members/invitations/{invitation}/withdraw/"),
    page(ADMIN, "GET settings/keys/"),
    page(ADMIN, "POST settings/keys/", {"name": "New", "role": "admin"}),
    page(ADMIN, "POST settings/keys/{key}/revoke/"),
    page(VIEWER, "GET settings/models/"),
    page(ADMIN, "GET settings/models/override/?model={model}"),
    page(ADMIN, "POST settings/models/override/", {"model": "openai:new"}),
    page(ADMIN, "POST settings/models/override/delete/", {"model": "{model}"}),
    page(ADMIN, "GET settings/audit/"),
    api(VIEWER, "GET team"),
    api(ADMIN, "PATCH team", {"stranded_tokens": 1}),
    api(VIEWER, "GET team/models"),
    api(ADMIN, "POST team/models", {"model": "openai:new"}),
    api(VIEWER, "GET team/models/{model}"),
    api(ADMIN, "DELETE team/models/{model}"),
    api(ADMIN, "GET team/audit"),
    # Connections
    page(VIEWER, "GET settings/connections/"),
    page(ADMIN, "GET settings/connections/new/"),
    page(ADMIN, "POST settings/connections/new/?dialect=openai", CONNECTION | {"base_url": "{provider_url}"}),
    page(ADMIN, "GET settings/connections/{connection}/edit/"),
    page(ADMIN, "POST settings/connections/{connection}/edit/", CONNECTION | {"base_url": "{provider_url}"}),
    page(ADMIN, "POST settings/connections/{connection}/test/", logged=False),
    page(ADMIN, "POST settings/connections/{connection}/delete/"),
    api(VIEWER, "GET connections"),
    api(ADMIN, "POST connections", CONNECTION | {"dialect": "openai", "base_url": "{provider_url}"}),
    api(VIEWER, "GET connections/{connection}"),
    api(ADMIN, "PATCH connections/{connection}", {"allow_run": False}),
    api(ADMIN, "DELETE connections/{connection}"),
    api(ADMIN, "POST connections/{connection}/test", logged=False),
    # Templates and versions
    api(VIEWER, "GET templates"),
    api(EDITOR, "POST templates", {"name": "new"}),
    api(VIEWER, "GET templates/topics"),
    api(EDITOR, "PATCH templates/topics", {"title": "New"}),
    api(EDITOR, "POST templates/topics/duplicate", {"name": "new"}),
    api(ADMIN, "DELETE templates/unused"),
    api(VIEWER, "GET folders"),
    api(VIEWER, "GET tags"),
    api(VIEWER, "GET templates/topics/versions"),
    api(EDITOR, "POST templates/topics/versions", {"spec": SPEC}),
    api(ANY_ROLE, "GET templates/topics/versions/1"),
    api(ADMIN, "POST templates/topics/versions/3/erase"),
    api(EDITOR, "POST templates/topics/versions/1/restore"),
    api(ADMIN, "POST templates/topics/versions/3/waiver", {"reason": "Needed"}),
    api(VIEWER, "GET templates/topics/compare?old=1&new=2"),
    api(VIEWER, "POST lint", {"spec": SPEC}),
    # The editors and the playground
    page(VIEWER, "GET templates/topics/edit/"),
    page(VIEWER, "POST templates/topics/edit/lint/", {"content": SPEC}, as_json=True),
    page(VIEWER, "POST templates/topics/edit/fixes/", {"content": SPEC}, as_json=True),
    page(VIEWER, "POST templates/topics/edit/review/", {"content": SPEC, "parent": 1}, as_json=True),
    page(VIEWER, "POST templates/topics/edit/form/", {"content": "{}"}, as_json=True),
    page(VIEWER, "POST templates/topics/edit/saved/", {"content": SPEC}, as_json=True),
    page(EDITOR, "POST templates/topics/edit/save/", {"content": SPEC, "parent": 4}, as_json=True),
    page(VIEWER, "GET partials/style/edit/"),
    page(VIEWER, "POST partials/style/edit/lint/", {"content": "New"}, as_json=True),
    page(VIEWER, "POST partials/style/edit/review/", {"content": "New"}, as_json=True),
    page(VIEWER, "POST partials/style/edit/saved/", {"content": "New"}, as_json=True),
    page(EDITOR, "POST partials/style/edit/save/", {"content": "New", "parent": 1}, as_json=True),
    page(VIEWER, "GET templates/"),
    page(EDITOR, "POST templates/", {"name": "new"}),
    page(VIEWER, "GET templates/topics/"),
    page(EDITOR, "GET templates/topics/details/"),
    page(EDITOR, "POST templates/topics/details/", {"title": "New"}),
    page(EDITOR, "GET templates/topics/duplicate/"),
    page(EDITOR, "POST templates/topics/duplicate/", {"name": "new"}),
    page(EDITOR, "POST templates/topics/archive/"),
    page(EDITOR, "POST templates/topics/unarchive/", logged=False),
    page(ADMIN, "GET templates/unused/delete/"),
    page(ADMIN, "POST templates/unused/delete/", {"name": "unused"}),
    page(ADMIN, "POST templates/topics/versions/3/erase/"),
    page(VIEWER, "GET templates/topics/versions/"),
    page(VIEWER, "GET templates/topics/versions/compare/?old=1&new=2"),
    page(VIEWER, "GET templates/topics/versions/3/"),
    page(ADMIN, "POST templates/topics/versions/3/", {"reason": "Needed"}),
    page(EDITOR, "POST templates/topics/versions/1/restore/"),
    page(VIEWER, "GET templates/topics/playground/"),
    page(VIEWER, "POST templates/topics/playground/inputs/", TRIAL, as_json=True),
    page(VIEWER, "POST templates/topics/playground/preview/", TRIAL, as_json=True),
    page(EDITOR, "POST templates/topics/playground/run/", TRIAL, as_json=True, logged=False),
    page(EDITOR, "POST templates/topics/playground/probe/", TRIAL, as_json=True, logged=False),
    # Test cases and test runs
    page(VIEWER, "GET templates/topics/tests/"),
    page(EDITOR, "POST templates/topics/tests/"),
    page(VIEWER, "GET templates/topics/tests/cases.jsonl"),
    page(EDITOR, "POST templates/topics/tests/cases/save/", TRIAL, as_json=True),
    page(EDITOR, "POST templates/topics/tests/cases/delete/"),
    page(EDITOR, "POST templates/topics/tests/cases/{case}/expected/", {"expected": "New"}),
    page(EDITOR, "POST templates/topics/tests/cases/{case}/delete/"),
    page(EDITOR, "GET templates/topics/tests/runs/new/"),
    page(EDITOR, "POST templates/topics/tests/runs/new/", RUN_FORM | {"start": ""}),
    page(EDITOR, "POST templates/topics/tests/runs/estimate/", RUN_FORM, as_json=True),
    page(VIEWER, "GET templates/topics/tests/runs/{test_run}/"),
    page(VIEWER, "GET templates/topics/tests/runs/{test_run}/progress/"),
    page(VIEWER, "GET templates/topics/tests/runs/{test_run}/results.csv"),
    page(EDITOR, "POST templates/topics/tests/runs/{test_run}/cancel/", logged=False),
    page(EDITOR, "POST templates/topics/tests/runs/{test_run}/resume/"),
    page(EDITOR, "POST templates/topics/tests/runs/{test_run}/delete/"),
    api(VIEWER, "GET templates/topics/cases"),
    api(EDITOR, "POST templates/topics/cases", {"text": "post\nHello"}),
    api(EDITOR, "DELETE templates/topics/cases"),
    api(EDITOR, "DELETE templates/topics/cases/{case}"),
    api(VIEWER, "GET templates/topics/test-runs"),
    api(EDITOR, "POST templates/topics/test-runs"),
    api(EDITOR, "POST templates/topics/test-runs/estimate"),
    api(VIEWER, "GET templates/topics/test-runs/{test_run}"),
    api(EDITOR, "DELETE templates/topics/test-runs/{test_run}"),
    api(VIEWER, "GET templates/topics/test-runs/{test_run}/results"),
    api(EDITOR, "POST templates/topics/test-runs/{test_run}/cancel", logged=False),
    api(EDITOR, "POST templates/topics/test-runs/{test_run}/resume"),
    # Import and export
    page(VIEWER, "GET import/"),
    page(EDITOR, "POST import/files/", UPLOAD, as_json=True),
    page(EDITOR, "POST import/log/", {"files": []}, as_json=True, status=400),
    page(EDITOR, "POST import/found/?name=found", {"spec": spec_of(LONG)}, as_json=True),
    page(VIEWER, "GET export.json"),
    api(EDITOR, "POST import", UPLOAD),
    api(VIEWER, "GET export"),
    # Partials
    page(VIEWER, "GET partials/"),
    page(EDITOR, "POST partials/", {"name": "new"}),
    page(VIEWER, "GET partials/style/"),
    page(EDITOR, "POST partials/style/versions/1/restore/"),
    page(ADMIN, "POST partials/unused/versions/1/erase/"),
    api(ADMIN, "POST partials/unused/versions/1/erase"),
    page(EDITOR, "POST partials/unused/delete/"),
    page(EDITOR, "POST partials/style/update-templates/"),
    api(VIEWER, "GET partials"),
    api(EDITOR, "POST partials", {"name": "new"}),
    api(VIEWER, "GET partials/style"),
    api(EDITOR, "DELETE partials/unused"),
    api(VIEWER, "GET partials/style/users"),
    api(EDITOR, "POST partials/style/update-templates"),
    api(VIEWER, "GET partials/style/versions"),
    api(EDITOR, "POST partials/style/versions", {"content": "New"}),
    api(VIEWER, "GET partials/style/versions/1"),
    api(EDITOR, "POST partials/style/versions/1/restore"),
    # Labels: `production` is open, and `guarded` is protected
    api(VIEWER, "GET templates/topics/labels"),
    api(VIEWER, "GET templates/topics/labels/production"),
    api(EDITOR, "PUT templates/topics/labels/production", {"version": 1, "warm": False}),
    api(ADMIN, "PUT templates/topics/labels/guarded", {"version": 2, "warm": False}),
    api(ADMIN, "PATCH templates/topics/labels/production", {"protected": True}),
    api(EDITOR, "DELETE templates/topics/labels/production"),
    api(ADMIN, "DELETE templates/topics/labels/guarded"),
    api(EDITOR, "POST templates/topics/labels/production/rollback"),
    api(VIEWER, "GET templates/topics/labels/production/history"),
    api(EDITOR, "POST templates/topics/labels/guarded/requests", {"version": 4}),
    api(EDITOR, "POST templates/topics/labels/guarded/requests", {"version": 4, "percent": 5}),
    # `trial` has a canary
    api(EDITOR, "PUT templates/topics/labels/trial/canary", {"version": 2, "percent": 25}),
    api(ADMIN, "PUT templates/topics/labels/guarded/canary", {"version": 2, "percent": 5, "warm": False}),
    api(VIEWER, "GET templates/topics/labels/trial/canary"),
    api(VIEWER, "GET templates/topics/labels/trial/canaries"),
    api(VIEWER, "GET templates/topics/labels/trial/history"),
    api(EDITOR, "DELETE templates/topics/labels/trial/canary"),
    api(EDITOR, "POST templates/topics/labels/trial/canary/complete", {"warm": False}),
    api(VIEWER, "GET label-requests"),
    api(VIEWER, "GET label-requests/{label_request}"),
    api(ADMIN, "POST label-requests/{label_request}/approve", {"warm": False}),
    api(ADMIN, "POST label-requests/{label_request}/decline"),
    page(EDITOR, "GET templates/topics/versions/4/promote/"),
    page(EDITOR, "POST templates/topics/versions/4/promote/", {"expected": 2}),
    page(EDITOR, "POST templates/topics/versions/4/promote/?label=guarded", {"expected": 1}),
    page(EDITOR, "POST templates/topics/labels/production/rollback/"),
    page(ADMIN, "POST templates/topics/labels/guarded/rollback/"),
    page(ADMIN, "POST templates/topics/labels/production/protect/", {"protected": "on"}),
    page(EDITOR, "POST templates/topics/labels/production/remove/"),
    page(ADMIN, "POST templates/topics/labels/guarded/remove/"),
    page(VIEWER, "GET requests/"),
    page(EDITOR, "GET templates/topics/versions/2/promote/?label=trial&canary=1"),
    page(VIEWER, "GET templates/topics/versions/canaries/{canary}/"),
    page(
        EDITOR,
        "POST templates/topics/versions/canaries/{canary}/",
        {"percent": 25, "extra_cost_percent": 0, "step_minutes": 10},
    ),
    page(EDITOR, "POST templates/topics/versions/canaries/{canary}/end/"),
    page(EDITOR, "POST templates/topics/versions/canaries/{canary}/complete/"),
    page(VIEWER, "GET requests/{label_request}/"),
    page(ADMIN, "POST requests/{label_request}/approve/"),
    page(ADMIN, "POST requests/{label_request}/decline/"),
    # Serving and usage
    api(ANY_ROLE, "POST templates/topics/render", {"variables": {"post": "Hi"}}),
    api(ANY_ROLE, "GET templates/topics/bundle"),
    api(ANY_ROLE, "GET templates/topics/prerender"),
    api(ANY_ROLE, "POST templates/topics/prerender", {"texts": {"post": ""}}),
    api(APP, "POST usage", {"events": [EVENT]}, logged=False),
    api(VIEWER, "GET stats"),
    api(VIEWER, "GET templates/topics/stats"),
    api(VIEWER, "GET metrics"),
    # Warming
    api(APP, "POST templates/topics/versions/2/warm", logged=False),
    api(APP, "POST templates/topics/versions/2/probe", logged=False),
    api(APP, "POST templates/topics/run", {"variables": {"post": "Hi"}}, logged=False),
    api(ANY_ROLE, "GET warming/warm-ups/{warm_up}"),
    api(VIEWER, "GET templates/topics/warming", logged=False),
    api(ADMIN, "PUT templates/topics/warming", {"keep_alives": 1}),
    api(VIEWER, "GET templates/topics/warming/schedules"),
    api(ADMIN, "POST templates/topics/warming/schedules", {"cron": "0 9 * * *"}),
    api(ADMIN, "DELETE templates/topics/warming/schedules/{schedule}"),
    api(VIEWER, "GET warming/budget"),
    api(ADMIN, "PUT warming/budget", {"daily_usd": 2}),
    api(VIEWER, "GET warming/log"),
    api(VIEWER, "GET warming/prefixes", logged=False),
    api(ANY_ROLE, "POST forecast", {"model": MODEL, "prefix_tokens": 5000, "arrivals": [0, 60]}),
    page(VIEWER, "GET warming/"),
    page(ADMIN, "POST warming/", {"daily_usd": 2}),
    page(VIEWER, "GET warming/log/"),
    page(VIEWER, "GET warming/warm-ups/{warm_up}/"),
    page(VIEWER, "GET templates/topics/warming/", logged=False),
    page(VIEWER, "GET templates/topics/warming/pending/1/"),
    page(
        ADMIN, "POST templates/topics/warming/", {"cron": "0 9 * * *", "timezone": "UTC", "label": "guarded"}
    ),
    page(EDITOR, "POST templates/topics/warming/now/", {"label": "production"}, logged=False),
    page(ADMIN, "POST templates/topics/warming/policy/", {"keep_alives": 1}),
    page(ADMIN, "POST templates/topics/warming/schedules/{schedule}/delete/"),
    # Hit rates
    page(ANY_USER, "POST /demo/"),
    page(VIEWER, "GET overview/"),
    page(VIEWER, "GET overview/templates.csv"),
    page(VIEWER, "GET templates/topics/stats/"),
    page(VIEWER, "GET templates/topics/stats/compare/"),
    page(VIEWER, "GET templates/topics/stats/totals.csv"),
    page(VIEWER, "GET templates/topics/stats/timeline.csv"),
    page(VIEWER, "GET templates/topics/stats/misses.csv"),
    # Alerts
    page(VIEWER, "GET alerts/"),
    page(EDITOR, "POST alerts/{alert}/close/"),
    page(VIEWER, "GET settings/alerts/"),
    page(ADMIN, "POST settings/alerts/", {"name": "New", "kind": "webhook", "target": "{provider_url}"}),
    page(ADMIN, "GET settings/alerts/{channel}/edit/"),
    page(ADMIN, "POST settings/alerts/{channel}/edit/", {"name": "New"}),
    page(ADMIN, "POST settings/alerts/{channel}/test/", logged=False),
    page(ADMIN, "POST settings/alerts/{channel}/delete/"),
    api(VIEWER, "GET alerts"),
    api(VIEWER, "GET alerts/{alert}"),
    api(EDITOR, "POST alerts/{alert}/close"),
    api(VIEWER, "GET alert-channels"),
    api(ADMIN, "POST alert-channels", {"name": "New", "kind": "webhook", "target": "{provider_url}"}),
    api(VIEWER, "GET alert-channels/{channel}"),
    api(ADMIN, "PATCH alert-channels/{channel}", {"name": "New"}),
    api(ADMIN, "DELETE alert-channels/{channel}"),
    api(ADMIN, "POST alert-channels/{channel}/test", logged=False),
]


@pytest.fixture
def world(admin, simulator, brief_demo):
    """One of everything, in the team `acme`. Version 3 of `topics` breaks the rule."""
    actor, member = admin.actor, join(admin.team, "editor", "member")
    teams.update_settings(actor, name=MARKUP)
    invitation, invitation_token = invitations.invite(actor, "invited@example.com", "viewer")
    provider_url = simulator.base_url("anthropic")
    create_connection(actor, "anthropic", name=MARKUP, api_key=API_KEY, base_url=provider_url, allow_run=True)
    partials.create_partial(actor, "style", MARKUP)
    partials.create_partial(actor, "unused", MARKUP)
    partials.save_partial_version(actor, "unused", "Newer")
    templates.create_template(actor, "unused")
    templates.create_template(actor, "topics", title=MARKUP, tags=[MARKUP])
    variables = {"post": {"description": MARKUP, "example": MARKUP}}
    publish(admin, "topics", spec_of(MARKUP + LONG + "{{ post }}", variables=variables))
    move_label(actor, "topics", "guarded", 1, warm=False)
    labels.protect_label(actor, "topics", "guarded", True)
    publish(admin, "topics", spec_of("{% include 'style' %}" + LONG + "{{ post }}", variables=variables))
    move_label(actor, "topics", "trial", 1, warm=False)
    put_canary(actor, "topics", "trial", 2, warm=False, percent=5)
    end_canary(actor, "topics", "trial")
    canary = put_canary(actor, "topics", "trial", 2, warm=False, percent=10).canary
    save_version(actor, "topics", spec_of("{{ post }}" + LONG + MARKUP), message=MARKUP)
    version = save_version(actor, "topics", spec_of(LONG + "Post: {{ post }}"))
    alert = Alert.objects.create(
        team=actor.team, version=version, template="topics", number=4, model=MODEL, kind=Kind.values[0],
        cause="unknown", detail=MARKUP, measure=Measure.values[0], expected=0.9, observed=0.1, seen_at=now(),
    )  # fmt: skip
    return stopped_run(admin, simulator, MARKUP) | {
        "alert": alert.pk,
        "canary": canary.pk,
        "channel": create_channel(actor, MARKUP, "webhook", simulator.url).pk,
        "schedule": create_schedule(actor, "topics", "58 1 * * *", "UTC", "production").pk,
        "warm_up": warm_version(actor, version).id,
        "setup_token": first_admin.setup_path().removeprefix("/setup/"),
        "invitation": invitation.pk,
        "invitation_token": invitation_token,
        "member": member.user.pk,
        "key": keys.create_key(actor, MARKUP, "app")[0].pk,
        "model": overrides.set_override(actor, {"model": f"openai:{MARKUP}"}).model,
        "connection": MARKUP,
        "provider_url": provider_url,
        "label_request": approvals.request_move(member.actor, "topics", "guarded", 2, note=MARKUP).pk,
    }


def test_every_url_has_a_row():
    if missing := urls_without_a_row(ROWS):
        pytest.fail("\n".join(["Add a row for:", *missing]), pytrace=False)


def test_every_url_answers_each_caller_as_its_row_says(world, admin, editor, viewer, app, outsider):
    people = {"admin": admin, "editor": editor, "viewer": viewer, "app": app, "outsider": outsider}
    for person in (admin, editor, viewer, outsider):
        person.pages.get("/accounts/")  # Signs in now: a session made during a call is undone with it.
    client = Client(raise_request_exception=False)
    faults = [fault for row in ROWS for fault in faults_of(row, client, people, world)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
