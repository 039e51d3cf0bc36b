"""The rules for clients' own file tools, through real servers."""

import json
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hook_clients import ClaudeCode, Codex, Gemini, Step, marked

pytestmark = pytest.mark.posix
each_client = pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])

OLD = "".join(f"row {n} old\n" for n in range(12))
BY_A, BY_B = OLD.replace("2 old", "2 by a"), OLD.replace("9 old", "9 by b")
BOTH = BY_A.replace("9 old", "9 by b")


def draft_in(text):
    return re.search(r"\bd-\w{8}\b", text)[0]


@pytest.fixture
def file(place):
    (path := place / "f").write_bytes(OLD.encode())
    return path


@pytest.fixture
def behind(start, claude, file):
    """Starts an agent that has read the file, which another has edited since."""

    def begin(kind):
        agent = start(kind)
        agent.read("f")
        assert not claude.edit("f", "row 2 old", "row 2 by a").refusal
        return agent

    return begin


@each_client
def test_a_stale_write_is_refused_with_its_diff_and_kept(behind, kind, file, tools):
    b = behind(kind)
    refusal = b.write("f", BY_B).refusal
    assert "+row 2 by a" in refusal and "claude-code/" in refusal and file.read_text() == BY_A
    assert "stale_content" in b.write("f", BY_B).refusal
    tools.ok("resolve_conflict", draft=draft_in(refusal))
    assert file.read_text() == BOTH
    assert tools.versions(file)[0]["agent"].startswith(f"{kind.client_name}/")


def test_a_write_that_takes_the_diff_in_needs_no_second_read(behind, file):
    b = behind(Codex)
    assert b.write("f", BY_B).refusal
    assert b.shell(f"printf '{BY_B}' > f").refusal
    assert not b.write("f", BOTH).refusal
    assert not b.write("f", "anything\n").refusal


@each_client
def test_an_edit_elsewhere_lands_and_does_not_make_a_whole_write_safe(behind, kind, file):
    b = behind(kind)
    step = b.edit("f", "row 9 old", "row 9 by b")
    assert file.read_text() == BOTH and "claude-code/" in step.told
    assert b.write("f", BY_B + "more\n").refusal


@each_client
def test_an_edit_of_a_block_with_an_unseen_change_is_refused(behind, kind):
    assert "+row 2 by a" in behind(kind).edit("f", OLD.rstrip(), BY_B.rstrip()).refusal


def test_a_loose_edit_is_refused_only_in_a_stale_file(behind):
    b = behind(Gemini)
    assert b.edit("f", "row  2  old", "row 2 by b").refusal
    b.read("f")
    assert not b.edit("f", "row  9  old", "row 9 by b").refusal


@each_client
def test_a_whole_write_needs_all_of_the_file_to_have_been_read(start, kind, file):
    file.write_bytes(b"\xef\xbb\xbf" + OLD.replace("\n", "\r\n").encode())
    agent = start(kind)
    assert "exists already" in start(kind).write("f", "new\n").refusal
    agent.read("f", 1, 6)
    assert "partial_read" in agent.write("f", "new\n").refusal
    agent.read("f", 7, 12)
    assert not agent.write("f", "new\n").refusal


def test_a_text_that_was_refused_as_unread_lands_after_a_read(codex, file):
    assert codex.write("f", "all new\n").refusal
    codex.read("f")
    assert not codex.write("f", "all new\n").refusal


def test_writing_what_is_there_counts_as_knowing_it(codex, file):
    assert not codex.write("f", OLD).refusal and not codex.write("f", BY_B).refusal


def test_a_refused_text_is_still_stale_after_a_read(behind):
    b = behind(Codex)
    assert b.write("f", BY_B).refusal
    b.read("f")
    assert "stale_content" in b.write("f", BY_B).refusal


def test_a_read_counts_for_the_version_that_it_showed(start, codex, file):
    b = start(ClaudeCode)
    codex.read("f")
    reading = b.reading(file, 1, None).ask()
    codex.edit("f", "row 2 old", "row 2 by a")
    reading.finish()
    assert "+row 2 by a" in b.write("f", BY_B).refusal


def test_a_file_that_is_not_utf8_is_guarded_too(claude, file):
    file.write_bytes("café\n".encode("latin-1"))
    claude.read("f")
    file.write_bytes("café\nthé\n".encode("latin-1"))
    assert claude.write("f", "tea\n").refusal


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_subagents_do_not_share_what_they_have_read(start, kind, file):
    parent = start(kind)
    a, b = parent.spawn(), parent.spawn()
    for agent in (parent, a, b):
        agent.read("f")
    assert not a.write("f", BY_A).refusal
    assert b.write("f", BY_B).refusal and parent.write("f", BY_B).refusal


def test_geminis_parallel_subagents_cannot_undo_each_other(start, file):
    agent = start(Gemini)
    for _ in range(2):
        agent.fire("BeforeTool", tool_name="invoke_agent", tool_input={})
    agent.read("f")
    agent.edit("f", "row 2 old", "row 2 by a")
    agent.read("f")  # This may have been the subagent that made the edit.
    assert "another subagent" in agent.write("f", BY_B).refusal
    assert not agent.write("f", BOTH).refusal


def test_a_write_that_claude_code_refuses_itself_is_kept(behind, codex, file, tools):
    b = behind(ClaudeCode)
    error = "<tool_use_error>File has been modified since read, either by the user or by a linter."
    call = b.writing(file, BY_B).fields | {"tool_response": error}
    told = b.fire("PostToolBatch", tool_calls=[call])["hookSpecificOutput"]["additionalContext"]
    tools.ok("resolve_conflict", draft=draft_in(told))
    assert file.read_text() == BOTH


def test_a_claim_refuses_others_and_not_its_holder(claude, codex, file, tools):
    for agent in (claude, codex):
        agent.read("f")
    given = {"paths": [str(file)], "agent": "planner", "seconds": 60}
    codex.fire(
        "PreToolUse", tool_name="mcp__casgate__claim_files", tool_input=given, tool_use_id="1"
    )
    tools.ok("claim_files", **given)
    refusal = claude.write("f", BY_B).refusal
    assert "claimed by planner" in refusal and draft_in(refusal)
    assert "claimed" in claude.shell("sed -i s/old/new/ f").refusal
    assert not codex.write("f", BY_A).refusal


def test_a_patch_of_several_files_is_refused_whole(behind, place, file, tools):
    b = behind(Codex)
    body = f"*** Add File: g\n+new\n*** Delete File: f\n*** Add File: f\n{marked('+', BY_B)}"
    tools.ok("resolve_conflict", draft=draft_in(b.patching(body).ask().refusal))
    assert (file.read_text(), (place / "g").read_text()) == (BOTH, "new\n")


def test_deletes_and_moves_cannot_drop_unseen_work(behind, place, file, tools):
    b = behind(Codex)
    b.write("g", "mine\n")
    assert b.patching("*** Delete File: f\n").ask().refusal
    assert b.patching("*** Update File: g\n*** Move to: f\n").ask().refusal
    move = b.patching("*** Update File: f\n*** Move to: h\n", lambda: str(file.rename(place / "h")))
    assert not move.run().refusal
    tools.ok("revert_changes", commit=tools.versions(place)[0]["commit"])
    assert file.read_text() == BY_A and not (place / "h").exists()


def test_a_file_in_a_new_folder_is_created_once(claude, codex, place, tools):
    step = claude.writing(place / "new/deep/f", "by a\n").ask()
    (place / "new/deep").mkdir(parents=True)
    step.finish()
    assert [each["action"] for each in tools.versions(place / "new/deep/f")] == ["create"]
    assert "exists already" in codex.write("new/deep/f", "by b\n").refusal


@pytest.mark.parametrize("own", [None, "", "mine\n"], ids=["unseen", "blank", "only written"])
def test_a_refusal_shows_nothing_of_a_file_that_was_never_read(claude, codex, place, tools, own):
    if own == "":
        (place / "f").touch()
    if own is not None:
        assert not codex.write("f", own or "mine\n").refusal
        claude.read("f")
    assert not claude.write("f", "private\n").refusal
    steps = [codex.write("f", "new\n"), codex.write("f", "newer\n"), codex.shell("echo x > f")]
    steps.append(codex.patching("*** Delete File: f\n").ask())
    assert all("private" not in s.refusal and "Read the file, then" in s.refusal for s in steps)
    assert (
        "new" in tools.ok("resolve_conflict", draft=draft_in(steps[0].refusal), dry_run=True).text
    )
    codex.read("f")
    assert not codex.write("f", "private\nnew\n").refusal


def test_a_deleted_file_comes_back_only_once_its_writer_knows(claude, codex, file):
    claude.read("f")
    codex.shell("rm f")
    assert "deleted by codex" in claude.write("f", BY_B).refusal
    assert not claude.write("f", BY_B).refusal


def test_a_cell_that_has_changed_unseen_is_not_replaced(claude, place):
    def save(first):
        cells = [{"id": "a", "source": [first]}, {"id": "b", "source": ["y = 1"]}]
        cells = [each | {"cell_type": "markdown", "metadata": {}} for each in cells]
        path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1))

    def replace(cell):
        given = {"notebook_path": str(path), "cell_id": cell, "new_source": "z"}
        return Step(claude, "NotebookEdit", given, str).run().refusal

    path = place / "n.ipynb"
    save("x = 1")
    shown = {"filePath": str(path), "cells": [{"source": "x = 1"}, {"source": "y = 1"}]}
    Step(claude, "Read", {}, lambda: {"type": "notebook", "file": shown}).run()
    save("x = 2")
    assert not replace("b")
    assert "x = 2" in replace("a")


def test_a_lease_makes_the_check_and_the_write_one_step(claude, codex, file, servers):
    for agent in (claude, codex):
        agent.read("f")
    first, other = claude.writing(file, BY_A).ask(), servers[Gemini]
    append = other.start("append_file", path=str(file), content="appended\n")
    with ThreadPoolExecutor() as pool:
        second = pool.submit(codex.write, "f", BY_B)
        assert other.text_of(file) == OLD
        first.finish()
        assert second.result().refusal
    assert other.finish(append).error is None and file.read_text() == BY_A + "appended\n"


def test_a_change_is_its_agents_even_if_another_sees_it_first(claude, file, tools):
    claude.read("f")
    step = claude.writing(file, BY_A).ask()
    step.action()
    tools.read(file)
    step.finish()
    assert tools.versions(file)[0]["agent"].startswith("claude-code/")
    assert not claude.write("f", BOTH).refusal


@each_client
def test_a_prompt_frees_the_file_and_a_late_write_is_recovered(start, kind, file, tools):
    a, b = start(ClaudeCode), start(kind)
    b.read("f")
    waiting = b.writing(file, BY_B).ask()
    b.open_prompt(waiting)
    file.write_text(OLD.replace("5 old", "5 saved"))
    a.edit("f", "row 2 old", "row 2 by a")
    assert [each["agent"][:7] for each in tools.versions(file)[:2]] == ["claude-", "outside"]

    call = json.loads(re.search(r'\{"recover".*?\}', waiting.finish().told)[0])
    assert '"recover": true' in a.shell("true").told
    tools.ok("revert_changes", **call)
    assert file.read_text() == BOTH.replace("5 old", "5 saved")


def test_a_save_during_an_edits_prompt_is_not_taken_as_seen(claude, file):
    claude.read("f")
    waiting = claude.editing(file, "row 9 old", "row 9 by b").ask()
    claude.open_prompt(waiting)
    file.write_text(BY_A)
    waiting.finish()
    assert claude.write("f", BY_B + "more\n").refusal


def test_a_creation_that_waited_names_the_text_that_it_replaced(claude, codex, place, tools):
    waiting = codex.writing(place / "new", "by b\n").ask()
    codex.open_prompt(waiting)
    claude.write("new", "by a\n")
    call = json.loads(re.search(r'\{"path".*?\}', waiting.finish().told)[0])
    assert tools.ok("read_file", **call)["content"] == "by a\n"


@each_client
def test_notices_come_once_after_any_tool(behind, kind):
    b = behind(kind)
    told = [Step(b, "WebSearch", {}, str).run().told for _ in range(2)]
    assert "claude-code/" in told[0] and told[1] == ""


def test_a_secret_is_guarded_and_neither_shown_nor_kept(claude, place):
    (path := place / ".env").write_text("KEY=one\n")
    claude.read(".env")
    assert not claude.write(".env", "KEY=two\n").refusal
    path.write_text("KEY=three\n")
    refusal = claude.write(".env", "KEY=four\n").refusal
    assert "KEY" not in refusal and "draft" not in refusal


def test_a_protected_file_is_left_to_the_clients_own_prompt(claude, codex):
    assert not claude.write(".mcp.json", "{}\n").refusal
    assert "exists already" in codex.write(".mcp.json", "[]\n").refusal


@each_client
def test_a_save_that_nobody_reads_during_a_prompt_is_recovered(start, kind, file, tools):
    agent = start(kind)
    agent.read("f")
    waiting = agent.writing(file, BY_B).ask()
    agent.open_prompt(waiting)
    file.write_text(BY_A)
    # Any of casgate's tools would record the save by looking.
    with closing(sqlite3.connect(tools.env["CASGATE_STORE"])) as store:
        deadline, query = time.time() + 20, "SELECT 1 FROM versions WHERE path = ? AND number = 2"
        while not store.execute(query, [str(file)]).fetchall() and time.time() < deadline:
            time.sleep(0.01)
    call = json.loads(re.search(r'\{"recover".*?\}', waiting.finish().told)[0])
    assert tools.versions(file)[0]["agent"].startswith(kind.client_name)
    tools.ok("revert_changes", **call)
    assert file.read_text() == BOTH
