"""The docs say what the product does: their examples run, and nothing is left out."""

import json
import re

import pytest
from commands_harness import Commands
from harness import REPOSITORY

from casgate.server.cli import COMMANDS
from casgate.store.base.errors import Code
from casgate.tools.toolbox import Toolbox

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]
RECIPES = re.findall(r"```calls\n(.*?)```", (DOCS / "recipes.md").read_text(), re.DOTALL)


def match(expected, found, names):
    if isinstance(expected, dict):
        for key, value in expected.items():
            match(value, found[key], names)
    elif isinstance(expected, list):
        for value, item in zip(expected, found, strict=True):
            match(value, item, names)
    elif isinstance(expected, str) and expected.startswith("$"):
        assert names.setdefault(expected, found) == found
    else:
        assert found == expected


@pytest.mark.parametrize("recipe", RECIPES, ids=range(len(RECIPES)))
def test_a_recipe_works_as_written(serve, recipe):
    server, names = serve(), {}
    for call in re.split(r"\n(?=[a-z])", recipe.strip()):
        call, _, expected = call.partition("→")
        tool, _, arguments = call.partition(" ")
        arguments = re.sub(r'"(\$\w+)"', lambda name: json.dumps(names[name[1]]), arguments)
        result, expected = server.call(tool, **json.loads(arguments)), json.loads(expected or "{}")
        assert result.error == expected.get("error"), result.text
        match(expected, result, names)


def test_the_reference_has_every_tool_argument_and_error():
    reference = (DOCS / "tools.md").read_text()
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#)", reference, re.DOTALL | re.MULTILINE))
    for tool in Toolbox().definitions:
        for argument in tool["inputSchema"]["properties"].keys() - {
            "agent",
            "note",
            "idempotency_key",
        }:
            assert f"`{argument}`" in sections[tool["name"]], (tool["name"], argument)
    assert [code for code in Code.__args__ if f"`{code}`" not in reference] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_option_is_documented(command):
    manual = "".join(page.read_text() for page in PAGES)
    usage = Commands()(command, "--help")
    assert usage.code == 0
    assert f"casgate {command}" in manual
    options = set(re.findall(r"--[a-z][a-z-]+", usage.out)) - {"--help"}
    assert [option for option in options if option not in manual] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_shows_the_real_script_config_and_test_command():
    readme = PAGES[0].read_text()
    script = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    assert script in (REPOSITORY / "examples" / "read_conflict_retry.py").read_text()
    config = json.loads(re.search(r"```json\n(.*?)```", readme, re.DOTALL)[1])
    assert config == json.loads((REPOSITORY / "claude_desktop_config.example.json").read_text())
    command = next(line for line in readme.splitlines() if "pytest" in line)
    assert command in (REPOSITORY / ".ci" / "run").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
