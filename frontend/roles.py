"""Each role in a line, for the forms that offer one."""

from templates_app.teams.models import Role

ROLE_HINTS: dict[str, str] = {
    Role.APP: "For your services: fetches, renders, runs and warms templates, and reports usage.",
    Role.VIEWER: "Reads templates and hit rates. Changes nothing and spends nothing.",
    Role.EDITOR: "Writes templates, runs them and moves labels. Asks an admin for protected ones.",
    Role.ADMIN: "Also approves protected labels, and manages members, keys, connections and budgets.",
}
