"""What the domain raises. The API and the pages each turn these into their own kind of answer."""

from ondol.errors import OndolError


class DomainError(OndolError):
    status: int


class Invalid(DomainError):
    status = 400


class Forbidden(DomainError):
    status = 403


class NotFound(DomainError):
    """Also the answer for another team's object."""

    status = 404


class Conflict(DomainError):
    status = 409


class Unavailable(DomainError):
    status = 503
