"""Templates: the names that versions and labels live under."""

from collections import Counter
from collections.abc import Iterable

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Prefetch, Q, QuerySet, Subquery
from django.utils import timezone

from templates_app.errors import Conflict, Invalid, NotFound
from templates_app.library.models import LABEL_LENGTH, TITLE_LENGTH, Label, Tag, Template, Version
from templates_app.library.names import check_name, no_such, optional_line
from templates_app.teams import audit
from templates_app.teams.access import Actor, Permission
from templates_app.text import clean_line, storable

MAX_TAGS = 50


def create_template(actor: Actor, name: str, title: str = "", tags: Iterable[str] = ()) -> Template:
    actor.require(Permission.EDIT)
    check_name(name)
    title = optional_line(title, "title", TITLE_LENGTH)
    with transaction.atomic():
        template, is_new = Template.objects.get_or_create(
            team=actor.team, name=name, defaults={"title": title}
        )
        revived = {"title": title, "archived": False, "deleted": False, "updated_at": timezone.now()}
        if not is_new and Template.objects.filter(pk=template.pk, deleted=True).update(**revived):
            template.refresh_from_db()
        elif not is_new:
            kind = "An archived template" if template.archived else "A template"
            raise Conflict("name_taken", f"{kind} named `{name}` exists already.", attr="name")
        _set_tags(template, tags)
        audit.record(actor, "template.created", name)
    return template


def get_template(actor: Actor, name: str, permission: Permission = Permission.READ) -> Template:
    actor.require(permission)
    templates = Template.objects.filter(team=actor.team, deleted=False)
    template = templates.filter(name=storable(name)).first()
    if template is None:
        if actor.team.templates.filter(name=storable(name)).exists():
            raise NotFound("not_found", f"The template `{name}` has been deleted.")
        raise no_such("template", name, templates)
    template.team = actor.team
    return template


def list_templates(
    actor: Actor, search: str = "", folder: str = "", tag: str = "", archived: bool | None = False
) -> QuerySet[Template]:
    """By name, with `tags`, `labels` and their versions, in three queries.

    `newest` and `model` are of the newest version that is not erased.
    Each word of `search` must occur in the name, the title or a tag. A folder includes those below it.
    """
    actor.require(Permission.READ)
    found = Template.objects.filter(team=actor.team, deleted=False)
    tags = Tag.objects.filter(template=OuterRef("pk"))
    if archived is not None:
        found = found.filter(archived=archived)
    if folder:
        found = found.filter(name__startswith=storable(folder).rstrip(".") + ".")
    if tag:
        found = found.filter(Exists(tags.filter(name=storable(tag))))
    for word in storable(search[:200]).split():
        tagged = Exists(tags.filter(name__icontains=word))
        found = found.filter(Q(name__icontains=word) | Q(title__icontains=word) | tagged)
    kept = Version.objects.filter(template=OuterRef("pk"), erased_at=None).order_by("-number")[:1]
    return (
        found.annotate(newest=Subquery(kept.values("number")), model=Subquery(kept.values("model")))
        .prefetch_related("tags", Prefetch("labels", labels_with_versions()))
        .order_by("name")
    )


def describe_template(actor: Actor, name: str) -> Template:
    """One template, as `list_templates` gives it."""
    return list_templates(actor, archived=None).get(pk=get_template(actor, name).pk)


def labels_with_versions() -> QuerySet[Label]:
    sides = ("version", "canary__version")
    bulky = [f"{side}__{column}" for side in sides for column in Version.BULKY]
    return Label.objects.select_related(*sides).defer(*bulky).order_by("name")


def list_folders(actor: Actor) -> list[tuple[str, int]]:
    """Each folder, with the number of templates in and below it."""
    actor.require(Permission.READ)
    names = Template.objects.filter(team=actor.team, archived=False).values_list("name", flat=True)
    return sorted(Counter(name[:at] for name in names for at, c in enumerate(name) if c == ".").items())


def list_tags(actor: Actor) -> list[tuple[str, int]]:
    """Each tag, with the number of templates that carry it."""
    actor.require(Permission.READ)
    tags = Tag.objects.filter(template__team=actor.team, template__archived=False)
    return sorted(tags.values_list("name").annotate(Count("id")).order_by())


def update_template(
    actor: Actor,
    name: str,
    title: str | None = None,
    tags: Iterable[str] | None = None,
    archived: bool | None = None,
) -> Template:
    """An archived template leaves the lists and takes no new version. Its labels go on serving."""
    with transaction.atomic():
        template = lock(get_template(actor, name, Permission.EDIT))
        if title is not None and (title := optional_line(title, "title", TITLE_LENGTH)) != template.title:
            template.title = title
            audit.record(actor, "template.retitled", name, title)
        if tags is not None and _set_tags(template, tags):
            audit.record(actor, "template.tagged", name, ", ".join(map(str, template.tags.all())))
        if archived is not None and archived != template.archived:
            template.archived = archived
            audit.record(actor, "template.archived" if archived else "template.unarchived", name)
        template.save(update_fields=["title", "archived"])
    return template


def lock(template: Template) -> Template:
    """Makes the transactions that change one template take turns, and reads it afresh."""
    Template.objects.filter(pk=template.pk).update(updated_at=timezone.now())
    template.refresh_from_db(fields=["title", "archived", "latest_number", "updated_at"])
    return template


def refuse_if_archived(template: Template) -> None:
    if template.archived:
        raise Conflict("archived", f"`{template.name}` is archived. Unarchive it first.")


def _set_tags(template: Template, tags: Iterable[str]) -> bool:
    """Returns whether they changed."""
    names = {clean_line(tag, "tags", LABEL_LENGTH) for tag in tags}
    if len(names) > MAX_TAGS:
        raise Invalid("max_length", f"A template can have at most {MAX_TAGS} tags.", attr="tags")
    if names == set(template.tags.values_list("name", flat=True)):
        return False
    template.tags.all().delete()
    Tag.objects.bulk_create(Tag(template=template, name=name) for name in names)
    return True
