from templates_app.errors import Conflict


class Clash(Conflict):
    """A conflict with `facts` that a program or a page can act on."""

    def __init__(self, code: str, detail: str, attr: str | None = None, **facts: object) -> None:
        super().__init__(code, detail, attr=attr)
        self.facts = facts
