"""Taking text out for good, such as a secret that was pasted into a prompt. What it cost stays."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Q, QuerySet
from django.utils import timezone

from ondol.errors import OndolError
from templates_app.alerts.models import Alert
from templates_app.errors import Conflict
from templates_app.library import erased
from templates_app.library.compiled_versions import renderer_for
from templates_app.library.models import Canary, Label, LabelRequest, PartialVersion, Template, Version
from templates_app.library.partials import get_partial_version
from templates_app.library.targets import is_served
from templates_app.library.templates import get_template, lock
from templates_app.library.versions import newest_versions, version_of
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.teams.lease import changing
from templates_app.teams.models import Team
from templates_app.warming.explicit_caches import checking
from templates_app.warming.models import Decision, ExplicitCache, KeepAlive, TemplatePlan, WarmCall, WarmUp

_NAMED = 10
# The audit entries that quote what someone wrote about a version: the part to keep, and the version's number.
_NOTED = re.compile(r"(?:Version (\d+)|\S+: version (\d+)(?:, requested by .*?(?=\. |\.$)| at [\d.]+%))")


def copies_of(actor: Actor, name: str, number: int) -> str:
    """Names the other versions with the very same text, which a restore or a duplicate makes."""
    version = version_of(get_template(actor, name, Permission.ERASE), number)
    same = Version.objects.filter(template__team=actor.team, erased_at=None, spec_text=version.spec_text)
    others = same.exclude(pk=version.pk).defer(*Version.BULKY).select_related("template")
    return _listed(others.order_by("template__name", "number"))


def erase_version(actor: Actor, name: str, number: int) -> None:
    """Returns once no process renders it. Its number is never used again."""
    template = get_template(actor, name, Permission.ERASE)
    with _erasing(actor):
        _erase_by_number(actor, version_of(lock(template), number))


def delete_template(actor: Actor, name: str) -> None:
    """Erases every version and hides the template. One that is made under its name continues its numbers."""
    template = get_template(actor, name, Permission.ERASE)
    with _erasing(actor):
        _erase(lock(template), template.versions.all())
        of_labels = (template.moves, template.canaries, template.label_requests, template.warm_schedules)
        for rows in (template.tags, *of_labels):
            rows.all().delete()
        template.cases.only("pk").delete()
        Decision.objects.filter(template=template).delete()
        TemplatePlan.objects.filter(template=template).delete()
        ExplicitCache.templates.through.objects.filter(template=template).delete()
        described = ["template.retitled", "template.tagged"]
        actor.team.audit_entries.filter(target=name, action__in=described).update(detail="")
        Template.objects.filter(pk=template.pk).update(title="", archived=True, deleted=True)
        audit.record(actor, "template.deleted", name)


def erase_partial_version(actor: Actor, name: str, number: int, with_versions: bool = False) -> None:
    """The templates' versions that hold it cannot render without it, so they go too, if the caller agrees."""
    actor.require(Permission.ERASE)
    with _erasing(actor):
        version = get_partial_version(actor, name, number)
        if version.erased_at:
            return
        if number == version.partial.latest_number:
            detail = "This is the text that templates take. Save the partial without it first, or delete it."
            raise Conflict("newest_version", detail)
        # Locked before the look, or a template saved meanwhile would pin it.
        PartialVersion.objects.select_for_update().get(pk=version.pk)
        holders = versions_holding(version)
        if newest := holders.filter(pk__in=newest_versions(actor.team.templates.all())):
            detail = f"Newest versions hold it: {_listed(newest)}. Save each again, to take the new text."
            raise Conflict("in_use", detail)
        if holders and not with_versions:
            detail = f"These versions hold it: {_listed(holders)}. `with_versions` erases them too."
            raise Conflict("in_use", detail, attr="with_versions")
        for holder in holders:
            lock(holder.template)
            _erase_by_number(actor, holder)
        erased.blank_partial_version(version)
        for template in actor.team.templates.filter(test_runs__sides__is_draft=True).distinct():
            template.test_runs.filter(sides__partials_text__contains=f'"{name}":').delete()
        saves = actor.team.audit_entries.filter(action="partial.saved", target=name)
        saves.filter(detail__startswith=f"Version {number}.").update(detail=f"Version {number}.")
        audit.record(actor, "partial.erased", name, f"Version {number}", version=number)


def versions_holding(version: PartialVersion) -> QuerySet[Version]:
    found = version.pinned_by.defer(*Version.BULKY).select_related("template")
    return found.order_by("template__name", "number")


@contextmanager
def _erasing(actor: Actor) -> Iterator[None]:
    with changing(actor.team):
        erased.overwrite_what_is_freed()
        yield
        caches = _caches_of_erased_versions(actor.team)
        for cache in caches:
            checking.forget(cache.connection, cache.name)
    for cache in caches:
        checking.delete(cache.connection, cache.name)


def _caches_of_erased_versions(team: Team) -> list[ExplicitCache]:
    """The provider holds their text. One that a labelled version may also use has only that one's text."""
    live = ExplicitCache.objects.filter(connection__team=team, expires_at__gt=timezone.now()).exclude(name="")
    calls = WarmCall.objects.filter(team=team, version__erased_at__isnull=False)
    found = []
    for cache in live.select_related("connection__team"):
        if call := calls.filter(fingerprint=cache.fingerprint).first():
            sharing = Version.objects.filter(is_served(), template__in=cache.templates.all())
            if not any(_may_begin_as(version, call) for version in sharing.defer(*Version.BULKY)):
                found.append(cache)
    return found


def _may_begin_as(version: Version, call: WarmCall) -> bool:
    try:
        prefix = renderer_for(version, call.model).warm({})
    except OndolError:
        return False
    return prefix is None or prefix.breakpoints[0].fingerprint == call.first_fingerprint


def _erase_by_number(actor: Actor, version: Version) -> None:
    if not version.erased_at:
        _erase(version.template, Version.objects.filter(pk=version.pk), version.number)
        number = version.number
        audit.record(actor, "version.erased", version.template.name, f"Version {number}", version=number)


def _erase(template: Template, versions: QuerySet[Version], number: int | None = None) -> None:
    """`versions` are all of the template's, or the one with `number`."""
    if label := Label.objects.filter(version__in=versions).order_by("name").first():
        detail = f"`{label}` serves version {label.version.number} of `{template}`. Move or remove it first."
        raise Conflict("label_serves", detail)
    canaries = Canary.objects.filter(version__in=versions)
    if canary := canaries.filter(state=Canary.State.RUNNING).first():
        detail = f"The canary on `{canary.label}` serves version {canary.version.number} of `{template}`."
        raise Conflict("label_serves", f"{detail} End it first.")
    canaries.update(reason="")  # The guard's can name a variable.
    for pk in list(versions.filter(erased_at=None).values_list("pk", flat=True)):
        erased.blank_version(Version.objects.get(pk=pk))
    requests = LabelRequest.objects.filter(version__in=versions)
    waiting = requests.filter(state=LabelRequest.State.PENDING)
    waiting.update(state=LabelRequest.State.SUPERSEDED, decided_by="Ondol", decided_at=timezone.now())
    requests.update(note="", reason="")
    # A provider's error can quote the prompt, and these keep such errors.
    WarmCall.objects.filter(version__in=versions).update(detail="")
    for model in (WarmUp, KeepAlive, Alert):
        model.objects.filter(version__in=versions).delete()
    # A draft may hold the text too, whether it was made from the version or became it.
    template.test_runs.filter(Q(sides__version__in=versions) | Q(sides__is_draft=True)).delete()
    _cut_notes(template, number)


def _cut_notes(template: Template, number: int | None) -> None:
    noted = ["version.saved", "version.waived", "label.declined", "canary.rolled_back"]
    for entry in list(template.team.audit_entries.filter(target=template.name, action__in=noted)):
        head = _NOTED.match(entry.detail)
        if head and number in (None, int(head[1] or head[2])) and entry.detail != f"{head[0]}.":
            entry.detail = f"{head[0]}."
            entry.save(update_fields=["detail"])


def _listed(versions: QuerySet[Version]) -> str:
    named = ", ".join(f"`{each.template}` v{each.number}" for each in versions[:_NAMED])
    more = len(versions) - _NAMED
    return f"{named} and {more:,} more" if more > 0 else named
