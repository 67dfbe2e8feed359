from ondol_site.home import read_or_create_secret

from .environment import ONDOL_HOME, env

DEBUG = False
SECRET_KEY: str = env.str("ONDOL_SECRET_KEY", "") or read_or_create_secret(ONDOL_HOME / "secret")
SECRET_KEY_FALLBACKS: list[str] = env.list("ONDOL_OLD_SECRET_KEYS", default=[])

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "ondol_site",
    "api",
    "templates_app.teams",
    "templates_app.connections",
    "templates_app.library",
]

MIDDLEWARE = [
    "ondol_site.middleware.skip_page_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

ROOT_URLCONF = "ondol_site.urls"
WSGI_APPLICATION = "ondol_site.wsgi.application"
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 1024 * 1024

TIME_ZONE = "UTC"
USE_I18N = False

# Assets are served from where the wheel put them, so there is no collectstatic step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
