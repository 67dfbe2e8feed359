from .environment import env

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "ondol": {"()": "ondol_site.logs.Formatter", "as_json": env.str("ONDOL_LOG_FORMAT", "") == "json"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ondol"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Libraries stay at WARNING: below it, some of them log headers and bodies.
        **{
            package: {"level": env.str("ONDOL_LOG_LEVEL", "WARNING").upper()}
            for package in ("ondol", "ondol_site", "templates_app", "api", "frontend")
        },
        "django": {"level": "WARNING"},
        # A caller's mistake is told to the caller.
        "django.request": {"level": "ERROR"},
    },
}
