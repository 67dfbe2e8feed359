"""The product's settings, with a data folder and a database of this pytest process's own."""

import atexit
import os
import shutil
import tempfile

_home = os.environ["ONDOL_HOME"] = tempfile.mkdtemp(prefix="ondol-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ["ONDOL_ALLOWED_PRIVATE_HOSTS"] = "127.0.0.1"
os.environ["ONDOL_QUEUE"] = f"ondol_test_{os.getpid()}"

from ondol_site.settings import *  # noqa: E402, F403
from ondol_site.settings import DATABASES, INSTALLED_APPS, SINGLE_SIGN_ON_APPS  # noqa: E402

_database = DATABASES["default"]
if _database["ENGINE"].endswith("sqlite3"):
    # On disk, so that threads lock as they do in production.
    _database["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
    _database["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
else:
    _database["TEST"] = {"NAME": f"ondol_test_{os.getpid()}"}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# So that a test can switch single sign-on on through settings alone.
INSTALLED_APPS = list(dict.fromkeys([*INSTALLED_APPS, *SINGLE_SIGN_ON_APPS]))
