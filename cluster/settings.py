"""Django's settings. All that differs between deployments comes from the environment."""

from importlib.resources import files
from pathlib import Path

import django_stubs_ext
from django.utils.functional import lazy
from django.utils.module_loading import import_string

from cluster import environment
from cluster.backoffice.settings import UNFOLD  # noqa: F401
from cluster.data_dir import data_dir
from cluster.rest.settings import REST_FRAMEWORK, SPECTACULAR_SETTINGS  # noqa: F401

django_stubs_ext.monkeypatch()

PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent
DATA_DIR = data_dir()

DEBUG = False
# The key is in the database, so that servers share no disk.
SECRET_KEY = lazy(lambda: import_string("cluster.tenancy.installation.secret_key")(), str)()
ALLOWED_HOSTS = environment.allowed_hosts()
CSRF_TRUSTED_ORIGINS = environment.trusted_origins()
REDIS_URL: str = environment.redis_url()
ANONYMOUS_USER: str = environment.anonymous_user()
AGENT_TIMEOUT: float = environment.agent_timeout()
KEEP_LOGS: float = environment.keep_logs()

DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "unfold.apps.BasicAppConfig",
    "cluster.backoffice.apps.BackofficeConfig",
    "cluster.tenancy",  # first, so that its commands replace those of auth
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "cluster.cycles",
    "cluster.fleet",
    "cluster.workloads",
    "cluster.frameworks",
    "cluster.accounting",
    "cluster.console",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "cluster.browsers.content_security_policy",
    "cluster.console.assets.StaticFiles",
    "cluster.browsers.refuse_borrowed_logins",
    "cluster.tenancy.doors.name_the_door",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]

ROOT_URLCONF = "cluster.urls"
AUTH_USER_MODEL = "tenancy.User"
AUTHENTICATION_BACKENDS = ["cluster.tenancy.sessions.ThrottledBackend"]
LOGIN_URL = "/ui/login/"
LOGIN_REDIRECT_URL = "/ui/"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Static files are served from where they are installed, so there is no step that collects them.
STATIC_URL = "/static/"
STATICFILES_DIRS: list[Path | tuple[str, str]] = [ASSETS_DIR / "static", ("plotly", f"{files('plotly')}/package_data")]
WHITENOISE_USE_FINDERS = True

USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False

# Without this, Django mails a request's error to nobody and prints nothing.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s", "datefmt": "%F %T"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "cluster": {"level": environment.log_level()},
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
    },
}
