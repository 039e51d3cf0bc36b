"""Holds the source to the layers that docs/architecture.md describes."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from harness import REPOSITORY

PACKAGES = ("client", "server", "tools", "store")
LAYERS = [
    "client",
    "server",
    "tools",
    "store.workspace",
    "store.hooks",
    "store.claims store.waiting store.tokens store.upkeep store.git",
    "store.commit",
    "store.knowledge",
    "store.read store.history",
    "store.receipts",
    "store.losses",
    "store.view",
    "store.access",
    "store.working_copy store.db.postgres",
    "store.ignore store.conversations",
    "store.backend",
    "store.db.sqlite",
    "store.db",
    "store.merge",
    "store.text",
    "store.system",
    "store.base",
]
"""A part imports only from itself and from the rows below its own."""
RANKS = {part: rank for rank, row in enumerate(LAYERS) for part in row.split()}


@pytest.fixture(scope="module")
def trees():
    files = [file for package in PACKAGES for file in (REPOSITORY / package).rglob("*.py")]
    return {
        ".".join(file.relative_to(REPOSITORY).with_suffix("").parts): ast.parse(file.read_bytes())
        for file in files
    }


@pytest.fixture(scope="module")
def imports(trees):
    """Map each module to those that it imports, inside functions too."""
    found = {}
    for module, tree in trees.items():
        package, names = f"casgate.{module}".rpartition(".")[0], []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                names += (f"{source}.{alias.name}" for alias in node.names)
        own = (name.removeprefix("casgate.") for name in names if name.startswith("casgate."))
        found[module] = {module_of(name, trees) for name in own}
    return found


def module_of(name, trees):
    outer = name.rpartition(".")[0]
    choices = (name, f"{name}.__init__", outer, f"{outer}.__init__")
    return next(each for each in choices if each in trees)


def part_of(module):
    return max((part for part in RANKS if f"{module}.".startswith(f"{part}.")), key=len)


def test_imports_point_down_the_layers(imports):
    wrong = [
        f"{module} imports {target}"
        for module, targets in imports.items()
        for target in targets
        if part_of(target) != part_of(module) and RANKS[part_of(target)] <= RANKS[part_of(module)]
    ]
    assert wrong == []


def test_no_import_goes_round_in_a_cycle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_the_workspace_is_the_only_entrance_to_the_store(imports, trees):
    outside = [module for module in trees if not module.startswith("store.")]
    wrong = [
        f"{module} imports {target}"
        for module in outside
        for target in imports[module]
        if target.startswith("store.") and part_of(target) not in ("store.workspace", "store.base")
    ]
    wrong += (
        f"{module} uses {ast.unparse(node)}"
        for module in outside
        for node in ast.walk(trees[module])
        if isinstance(node, ast.Attribute)
        and node.attr in ("backend", "access")
        and ast.unparse(node) not in ("args.access", "os.access")
    )
    assert wrong == []


def test_all_sql_is_in_one_package(trees):
    """Code elsewhere neither holds a statement, nor calls what takes or gives a piece of one."""
    statement = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE FROM|PRAGMA|ORDER BY|VACUUM)\b| = \?")
    calls = re.compile(r".*sql\.(rows|run|insert|between)|versions\.select")
    wrong = [
        f"{module}:{node.lineno}"
        for module, tree in trees.items()
        if not module.startswith("store.db.")
        for node in ast.walk(tree)
        if (isinstance(node, ast.Constant) and statement.search(str(node.value)))
        or (isinstance(node, ast.Call) and calls.fullmatch(ast.unparse(node.func)))
    ]
    wrong += (
        f"{module} imports {alias.name}"
        for module, tree in trees.items()
        if not module.startswith("store.db.")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and (node.module or "").endswith("tables.sql")
        for alias in node.names
        if alias.name != "Sql"
    )
    assert wrong == []


def test_the_store_has_at_most_twelve_flat_modules():
    assert len(list((REPOSITORY / "store").glob("[!_]*.py"))) <= 12
