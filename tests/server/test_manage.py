import stat
import sys
from pathlib import Path

from tests.support.servers import ROOT


def test_manage_py_works_on_a_fresh_machine(site):
    home = {"EVENHAND_DATA_DIR": None, "XDG_DATA_HOME": site.directory / "share"}

    migrate = site.run(sys.executable, ROOT / "manage.py", "migrate", env=home)

    assert (migrate.returncode, migrate.stderr) == (0, "")
    assert "Applying cycles.0001_initial" in migrate.stdout
    assert stat.S_IMODE((site.directory / "share" / "evenhand").stat().st_mode) == 0o700


def test_a_bad_setting_is_named(site):
    check = site.run(sys.executable, ROOT / "manage.py", "check", env={"DATABASE_URL": "evenhand"})

    assert check.returncode == 2
    assert check.stderr.startswith("Error: DATABASE_URL: ")


def test_importing_the_package_loads_neither_django_nor_celery(site):
    script = "import sys, cluster, cluster.cli.up, cluster.cli.manage; print({'django', 'celery'} & set(sys.modules))"

    assert site.run(sys.executable, "-c", script).stdout == "set()\n"


def test_a_database_without_tables_is_named_with_what_to_do(site):
    change = site.evenhand("manage", "changepassword", "admin")

    assert change.returncode == 2
    assert "Traceback" not in change.stderr
    assert all(words in change.stderr for words in ("default-data/evenhand.sqlite3", "migrate", "EVENHAND_DATA_DIR"))


def test_each_app_has_one_migration():
    """That it matches the models is checked with the database's constraints."""
    migrations = {path.relative_to(ROOT / "cluster") for path in ROOT.glob("cluster/*/migrations/0*.py")}

    assert migrations == {
        Path(models.parent.name, "migrations", "0001_initial.py") for models in ROOT.glob("cluster/*/models*")
    }
