from .environment import one_of

_level = one_of("ONDOL_LOG_LEVEL", "warning", "debug", "info", "error").upper()
_as_json = one_of("ONDOL_LOG_FORMAT", "text", "json") == "json"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"ondol": {"()": "ondol_site.logs.Formatter", "as_json": _as_json}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ondol"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Libraries stay at WARNING: below it, some of them log headers and bodies.
        **{
            package: {"level": _level}
            for package in ("ondol", "ondol_site", "templates_app", "api", "frontend")
        },
        "django": {"level": "WARNING"},
        # A caller's mistake is told to the caller.
        "django.request": {"level": "ERROR"},
    },
}
