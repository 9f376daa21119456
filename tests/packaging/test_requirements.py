"""pyproject.toml names what the source imports, and requirements.txt pins it."""

import ast
import sys
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.packaging.project import CHECKOUT, PROJECT, PYPROJECT

RUNTIME = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["postgres"]
EVERYTHING = RUNTIME + PROJECT["optional-dependencies"]["dev"]


def imports_in(*folders):
    for path in (path for folder in folders for path in (CHECKOUT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def undeclared(modules, requirements):
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    providers = packages_distributions()
    foreign = set(modules) - sys.stdlib_module_names - {"allocation", "cluster", "tests"}
    return {module for module in foreign if declared.isdisjoint(map(canonicalize_name, providers.get(module, ())))}


def test_the_source_imports_only_what_running_installs():
    assert undeclared(imports_in("allocation", "cluster"), RUNTIME) == set()


def test_the_tests_import_only_what_is_named():
    assert undeclared(imports_in("tests"), EVERYTHING + PYPROJECT["dependency-groups"]["pymesos"]) == set()


def test_everything_named_is_pinned_at_a_version_that_it_allows():
    lines = [line for line in (CHECKOUT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(pin.name): str(pin.specifier) for pin in map(Requirement, lines)}
    for named in map(Requirement, EVERYTHING):
        pin = pins.get(canonicalize_name(named.name), "")
        assert pin.startswith("=="), f"{named.name} is not pinned; run `make pins`"
        assert pin.removeprefix("==") in named.specifier


def test_everything_that_running_installs_is_used():
    """By an import, or by name in the settings. Django imports the database's driver itself."""
    settings = ast.walk(ast.parse((CHECKOUT / "cluster" / "settings.py").read_text()))
    named = {str(node.value).partition(".")[0] for node in settings if isinstance(node, ast.Constant)}
    providers = packages_distributions()
    modules = named | set(imports_in("allocation", "cluster"))
    used = {canonicalize_name(name) for module in modules for name in providers.get(module, ())}

    assert {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]} - used == set()
