"""The real settings, kept away from any real data directory, database or broker.

With EVENHAND_TEST_DATABASE_URL, the tests that use Django's test database make it on that PostgreSQL server.
"""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name in ("DATABASE_URL", "REDIS_URL", "EVENHAND_URL", "EVENHAND_TOKEN")]:
    del os.environ[name]
if "EVENHAND_TEST_DATABASE_URL" in os.environ:
    os.environ["DATABASE_URL"] = os.environ["EVENHAND_TEST_DATABASE_URL"]
os.environ["EVENHAND_DATA_DIR"] = tempfile.mkdtemp(prefix="evenhand-tests-")
atexit.register(shutil.rmtree, os.environ["EVENHAND_DATA_DIR"], ignore_errors=True)

from cluster.settings import *  # noqa: E402, F403

SECRET_KEY = "only for tests"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would first list every static file
