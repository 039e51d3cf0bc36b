"""Hooks record each conversation, with its title and whether it is open."""

from contextlib import closing

import pytest
from harness import Server
from hook_clients import ClaudeCode, Codex, Gemini

from casgate.store import conversations
from casgate.store.base.names import derive
from casgate.store.workspace import Workspace


@pytest.fixture
def backend(servers, project):
    with closing(Workspace.open_for_command([project], servers[Codex].env["CASGATE_STORE"])) as w:
        yield w.backend


def name_of(agent):
    return derive(agent.client_name, agent.session).name


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_the_first_prompt_is_the_title(start, place, backend, kind):
    agent = start(kind)
    for prompt in ("\n Fix the  rounding\nIt is off by one.", "Thanks"):
        with agent.turn(prompt):
            pass
    (found,) = conversations.named(backend, name_of(agent))
    assert (found.title, found.session) == ("Fix the rounding", agent.session)
    assert (found.client, found.folder) == (kind.client_name, place.as_posix())
    assert found.is_open


def test_a_conversation_lives_as_long_as_its_server(servers, project, place, backend, codex):
    def beside(agent):
        return [each.session for each in conversations.overlapping(backend, name_of(agent))]

    with closing(Server(project, env=servers[Codex].env, name="claude-code")) as server:
        cleared, second = ClaudeCode(server, place), ClaudeCode(server, place)
        for agent in (cleared, second, codex):
            with agent.turn("Work"):
                pass
        assert second.session in beside(codex)
        assert cleared.session not in beside(codex)
    with closing(Server(project, env=servers[Codex].env, name="claude-code")) as server:
        assert not conversations.named(backend, name_of(second))[0].is_open
        second.server = server
        with second.turn("Go on"):
            assert conversations.named(backend, name_of(second))[0].is_open


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("Use sk-proj-abcdefghijklmnop here", "Use *** here"),
        ("Set API_KEY=hunter2 and password: tiger", "Set API_KEY=*** and password: ***"),
        ("Open postgresql://bob:tiger@db/shop", "Open postgresql://bob:***@db/shop"),
        ("Try wJalrXUtnFE/K7MDENG/bPxRfiCY/EXAMPLEKEY", "Try ***"),
        ("x " * 36 + "a1b2c3d4e5f6a7b8c9d0", "x " * 36 + "***"),
        ("Fix test_rounds_2_places in src/shop/v2/rounding_rules.py", None),
        ("Clear\x1b[2J it", "Clear[2J it"),
        ("word " * 30, ("word " * 16).strip()),
    ],
)
def test_a_title_hides_what_looks_like_a_key(prompt, title):
    assert conversations.title_of(prompt) == (title or prompt)
