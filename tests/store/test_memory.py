"""Notices, and the check of edits without a version. Both rest on what an agent was shown."""

import time

import pytest
from confined import confined
from harness import InProcess
from repositories import Git

from casgate.store.base.errors import GateError
from casgate.store.base.git import Repository
from casgate.store.base.names import Agent
from casgate.store.knowledge import memory as memory_module
from casgate.store.knowledge.known_text import KnownText
from casgate.store.workspace import Lessons
from casgate.tools.tool import Caller

PLAN = "# Plan\n- [ ] Run ablation\n- [ ] Write paper\n- [ ] Make plots\n"


@pytest.fixture
def pair(join):
    return join(agent="alice"), join(agent="bob")


def notices(tools, **arguments):
    """Make a change that has nothing to do with the rest, and return its notices."""
    result = tools.ok("append_file", path="journal", content="x\n", **arguments)
    assert all(notice in result.text for notice in result.get("notices", ()))
    return result.get("notices", [])


def test_the_next_change_says_once_who_changed_a_file_that_was_read(pair):
    alice, bob = pair
    bob.put("spec.md", "old\n")
    bob.put("other.md", "old\n")
    alice.read("spec.md")
    assert notices(alice) == []
    bob.put("spec.md", "new\n", note="rename the\nendpoint")
    bob.put("other.md", "new\n")
    assert "notices" not in alice.ok("list_files")
    assert notices(alice) == ['Since you saw it: spec.md changed by bob ("rename the\\nendpoint").']
    assert notices(alice) == notices(bob) == []
    bob.ok("move_file", source="spec.md", destination="done.md")
    assert notices(alice) == ["Since you saw it: spec.md moved to done.md by bob."]


@pytest.mark.parametrize("how", ["read", "since", "page", "conflict", "changed back"])
def test_there_is_no_notice_of_what_the_agent_knows(pair, how):
    alice, bob = pair
    bob.put("a", "1\n2\n3\n")
    version = alice.read("a")["version"]
    bob.put("a", "1\ntwo\n3\n")
    {
        "read": lambda: alice.ok("read_files", paths=["a"]),
        "since": lambda: alice.read("a", since=version),
        "page": lambda: alice.read("a", offset=2, limit=1),
        "conflict": lambda: alice.write("a", "mine\n", version),
        "changed back": lambda: bob.put("a", "1\n2\n3\n"),
    }[how]()
    assert notices(alice) == []


def test_an_edit_from_outside_is_noticed_and_a_touch_is_not(local, folder):
    (folder / "a").write_text("one\n")
    local.read("a")
    (folder / "a").write_text("one\n")
    assert notices(local) == []
    (folder / "a").write_text("two\n")
    assert notices(local) == ["Since you saw it: a changed by outside."]


def test_calls_that_waited_together_share_one_look_at_the_files(local, folder):
    workspace, agent = local.workspace, Agent("tester", "")
    local.put("spec.md", "old\n")
    memory, waiting_since = workspace.memory(agent), time.monotonic() - 1
    assert workspace.notices(memory) == []
    (folder / "spec.md").write_text("old\nnew\n")
    assert workspace.notices(memory, asked=waiting_since) == []
    asked = time.monotonic()
    with pytest.raises(KeyError), memory.look_since(asked):
        assert workspace.notices(memory, asked=asked - 0.1) == []  # A look is under way.
        raise KeyError
    assert "spec.md" in workspace.notices(memory, asked=asked)[0]


def test_an_agent_hears_that_its_work_was_overwritten_and_how_to_get_it_back(local, folder):
    (folder / "plan.md").write_text(PLAN)
    assert not local.edit("plan.md", "[ ] Run", "[x] Run").error
    (folder / "plan.md").write_text(PLAN + "- [ ] Submit\n")
    local.read("plan.md")
    [notice] = notices(local)
    assert notice.startswith("Your work was overwritten in plan.md by outside.")
    assert notices(local) == []
    assert 'revert_changes with {"recover": true, "path": "plan.md"}' in notice
    local.ok("revert_changes", recover=True, path="plan.md")
    assert (folder / "plan.md").read_text() == PLAN.replace("[ ] Run", "[x] Run") + "- [ ] Submit\n"


def test_a_notice_names_no_tool_that_is_not_offered(connect, folder):
    core = connect([folder], core=True)
    (folder / "plan.md").write_text(PLAN)
    core.put("plan.md", PLAN + "- [ ] Submit\n")
    (folder / "plan.md").write_text(PLAN)
    [notice] = core.put("other", "x")["notices"]
    assert "overwritten" in notice and "revert_changes" not in notice


def test_a_busy_file_is_mentioned_once_and_many_files_make_one_short_line(pair):
    alice, bob = pair
    alice.put("journal", "start\n")
    said = []
    for _ in range(3):
        notices(bob)
        said += notices(alice)
    assert said == ["Since you saw it: journal changed by bob."]
    names = [f"a/long/folder/file-{number}.txt" for number in range(60)]
    changes = [{"action": "append", "path": name, "content": "x\n"} for name in names]
    bob.ok("commit_changes", changes=changes)
    alice.ok("read_files", paths=names)
    bob.ok("commit_changes", changes=changes, note="n" * 2000)
    [notice] = notices(alice)
    assert len(notice) < 900 and notice.endswith(" more.")


def test_what_one_token_was_shown_never_reaches_another(gate, portal):
    def holder(prefixes):
        tools = InProcess(confined(gate.workspace, prefixes), portal)
        tools._caller = Caller(tools.workspace, "client", "same", conversation="same")
        return tools

    first, second = holder(None), holder(None)
    gate.put("plan.md", PLAN)
    first.read("plan.md")
    gate.edit("plan.md", "ablation", "ablation (tester)")
    assert notices(second) == [] and len(notices(first)) == 1


def test_two_agents_cannot_both_take_one_task(pair):
    alice, bob = pair
    alice.put("plan.md", PLAN)
    bob.read("plan.md")
    task = "- [ ] Run ablation"
    assert not alice.edit("plan.md", task, f"{task} (alice)").error
    refused = bob.edit("plan.md", task, f"{task} (bob)")
    assert refused.error == "conflict" and refused["changed_by"] == "alice"
    assert "(alice)" in refused["diff"] and refused["draft"] and not refused["mergeable"]
    assert bob.call("resolve_conflict", draft=refused["draft"]).error == "conflict"
    assert not bob.edit("plan.md", f"{task} (alice)", f"{task} (alice, bob helps)").error


RECORDS = {
    "tasks.md": "## Task {0}\n\nAbout {1}.\nstatus: {2}\n\n",
    "tasks.yaml": "- id: {0}\n  title: {1}\n  status: {2}\n",
    "tasks.txt": "task {0}\nstatus: {2}\n",
    "tasks.ini": "[{1}]\nstatus: {2}\nowner: nobody\n",
}


@pytest.mark.parametrize("steps", ["at once", "adds first", "finishes first", "newest on top"])
@pytest.mark.parametrize("name", RECORDS)
def test_an_edit_does_not_land_on_a_record_that_was_added_since(connect, folder, name, steps):
    def text(*states):
        titles = ("login", "search", "export")
        records = [RECORDS[name].format(n + 1, titles[n], each) for n, each in enumerate(states)]
        return "".join(records[::-1] if steps == "newest on top" else records)

    alice, bob = connect([folder], agent="alice"), connect([folder], agent="bob")
    bob.put(name, text("done", "todo"))
    alice.read(name)
    if steps in ("adds first", "finishes first"):
        bob.put(name, text("done", "todo", "todo") if "adds" in steps else text("done", "taken"))
    bob.put(name, now := text("done", "taken", "todo"))
    refused = alice.edit(name, "status: todo", "status: mine")
    assert refused.error == "conflict" and not refused["mergeable"]
    assert alice.text_of(name) == now


@pytest.mark.parametrize(
    "change", [("2\nowner: none", "2\nowner: bob"), ("task 2", "task 2 (big)")]
)
def test_another_field_of_the_same_record_may_have_changed(pair, change):
    alice, bob = pair
    bob.put("tasks", "task 1\nowner: none\nstatus: done\ntask 2\nowner: none\nstatus: todo\n")
    alice.read("tasks")
    assert not bob.edit("tasks", *change).error
    assert not alice.edit("tasks", "status: todo", "status: mine").error


def test_an_edit_does_not_land_on_a_record_that_took_the_place_of_its_own(pair):
    alice, bob = pair
    bob.put("tasks", text := "## Task 1\nstatus: done\n## Task 2\nstatus: todo\n")
    alice.read("tasks")
    bob.put("tasks", text.replace("2", "3"))
    assert alice.edit("tasks", "status: todo", "status: mine").error == "conflict"


def test_edits_of_other_lines_land_and_teach_nothing_about_the_rest(pair):
    alice, bob = pair
    bob.put("plan.md", PLAN.replace("\n", "\r\n"))
    alice.read("plan.md")
    bob.edit("plan.md", "Write paper", "Write paper (bob)")
    bob.edit("plan.md", "# Plan\n", "# The plan\n- [ ] Run baseline\n")
    assert not alice.edit("plan.md", "Run ablation", "Run ablation (alice)").error
    assert not alice.edit("plan.md", "ablation (alice)\n", "ablation (done)\n").error
    assert not alice.edit("plan.md", "\n- [ ] Make plots", "\n- [x] Make plots").error
    assert alice.edit("plan.md", "[ ] Write", "[x] Write").error == "conflict"


def test_a_caller_that_never_read_the_file_is_not_checked(pair):
    alice, bob = pair
    alice.put("plan.md", PLAN)
    bob.edit("plan.md", "plots", "figures")
    alice.edit("plan.md", "Run ablation", "Run ablation (alice)")
    assert not bob.edit("plan.md", "Run ablation", "Run ablation (bob)").error


@pytest.mark.parametrize("how", ["page", "search", "no_match", "another page"])
def test_lines_that_were_shown_again_may_be_edited(pair, how):
    alice, bob = pair
    bob.put("plan.md", PLAN)
    alice.read("plan.md")
    bob.edit("plan.md", "Write paper", "Write thesis")
    bob.edit("plan.md", "# Plan", "# Plan B")
    {
        "page": lambda: alice.read("plan.md", offset=3, limit=1),
        "search": lambda: alice.ok("search_files", pattern="thesis"),
        "no_match": lambda: alice.edit("plan.md", "Write paper", "Print paper"),
        "another page": lambda: alice.read("plan.md", offset=4),
    }[how]()
    refused = "conflict" if how == "another page" else None
    assert alice.edit("plan.md", "thesis", "book").error == refused
    if not refused:
        assert alice.edit("plan.md", "# Plan", "# Our plan").error == "conflict"


def test_agents_on_one_connection_are_told_apart_by_their_names(gate):
    gate.put("plan.md", PLAN)
    gate.read("plan.md")
    assert not gate.edit("plan.md", "ablation", "ablation (a)", agent="a").error
    assert not gate.edit("plan.md", "plots\n", "plots\n- [ ] New\n", agent="a").error
    assert not gate.edit("plan.md", "[ ] New", "[x] New", agent="b").error
    assert gate.edit("plan.md", "ablation", "ablation (c)", agent="c").error == "conflict"
    assert not gate.edit("plan.md", "ablation", "ablations").error


def test_a_tokens_own_edit_through_another_worker_is_no_conflict(join, portal):
    first, second = join(), join()
    token, _ = first.workspace.tokens.create("crew")
    workers = [InProcess(each.workspace.for_token(token), portal) for each in (first, second)]
    for each in workers:
        each._caller = Caller(each.workspace, "client", "crew")
    first.put("plan.md", PLAN)
    workers[0].read("plan.md")
    workers[1].edit("plan.md", "ablation", "ablation (crew)")
    result = workers[0].edit("plan.md", "[ ] Run", "[x] Run")
    assert not result.error and "notices" not in result


def test_the_memory_is_bounded_and_one_conversation_cannot_empty_it(local, monkeypatch):
    monkeypatch.setattr(memory_module, "MAX_BYTES", 100_000)
    quiet, busy = (local.workspace.memory(Agent(name, name)) for name in ("quiet", "busy"))
    quiet.saw("/kept", 1, b"")
    with_text = KnownText(1, b"", True, text=b"x" * 1000)
    for number in range(1000):
        busy.saw(f"/{number}", 1, b"")
        busy.amend(f"/{number}", lambda old: old._replace(sight=with_text))
    assert quiet.sight("/kept") and busy.sight("/999") and not busy.sight("/0")
    for number in range(1000):
        local.workspace.memory(Agent("a", str(number))).saw("/file", 1, b"")
    assert local.workspace._memories.size <= 100_000 and not quiet.sight("/kept")


def test_a_memory_of_a_replaced_store_gives_way(pair):
    alice, bob = pair
    bob.put("plan.md", PLAN)
    alice._caller.memory().saw(alice.workspace.resolve("plan.md"), 50, b"of the old store")
    assert not alice.edit("plan.md", "plots", "figures").error
    alice.read("plan.md")
    bob.edit("plan.md", "ablation", "ablation (bob)")
    assert alice.edit("plan.md", "ablation", "ablation (alice)").error == "conflict"


def test_a_refusal_that_was_never_given_teaches_nothing(pair, monkeypatch):
    alice, bob = pair
    bob.put("plan.md", PLAN)
    alice.read("plan.md")
    bob.edit("plan.md", "Run ablation", "Run ablation (bob)")

    def busy(*_keys, **_options):
        raise GateError("busy", "The lock is held.")

    with monkeypatch.context() as patch:
        patch.setattr(alice.workspace.backend, "transaction", busy)
        assert alice.edit("plan.md", "Run ablation", "Run ablation (alice)").error == "busy"
    assert alice.edit("plan.md", "Run ablation", "Run ablation (alice)").error == "conflict"
    assert "(alice)" not in bob.text_of("plan.md")


def test_a_calls_lessons_are_its_own_until_they_are_learnt(local, folder):
    workspace, agent, lessons = local.workspace, Agent("tester", ""), Lessons()
    local.put("spec.md", "old\n")
    (folder / "spec.md").write_text("new\n")
    shared, calls = workspace.memory(agent), workspace.memory(agent, None, lessons)
    shared.tell("Queued.")
    expected = ["Queued.", "Since you saw it: spec.md changed by outside."]
    assert workspace.notices(workspace.memory(agent, None, Lessons())) == expected
    assert workspace.notices(calls) == expected
    calls.saw("/file", 1, b"1")
    shared.saw("/file", 2, b"2")
    assert (calls.sight("/file").number, shared.sight("/file").number) == (1, 2)
    lessons.learn()
    assert workspace.notices(shared) == [] and shared.sight("/file").number == 2


@pytest.mark.parametrize("how", ["conflict", "since"])
def test_a_diff_teaches_nothing_of_changes_from_before_it_starts(pair, how):
    alice, bob = pair
    bob.put("plan.md", PLAN)
    alice.read("plan.md")
    bob.edit("plan.md", "Run ablation", "Run ablation (bob)")
    version = alice.edit("plan.md", "Make plots", "Make plots (alice)")["version"]
    bob.ok("append_file", path="plan.md", content="- [ ] Submit\n")
    if how == "since":
        alice.read("plan.md", since=version)
    else:
        assert alice.edit("plan.md", "Write", "Draft", expected_version=version).error == "conflict"
    assert alice.edit("plan.md", "Run ablation", "Run ablation (alice)").error == "conflict"
    assert alice.edit("plan.md", "(bob)", "(bob, alice)").error is None


def test_an_append_that_ends_as_the_last_section_does_leaves_that_one_seen(pair):
    """After many versions, one diff holds both a change above and the append."""
    alice, bob = pair
    section = "\n## {}\n\n- Status: todo\n- Owner: nobody\n".format
    bob.put("plan.md", "# Plan\n" + section("T1") + section("T2"))
    alice.read("plan.md")
    bob.edit("plan.md", "# Plan", "# The plan")
    for number in range(3, 25):
        bob.ok("append_file", path="plan.md", content=section(f"T{number}"))
    assert alice.edit("plan.md", section("T2"), section("T2").replace("todo", "done")).error is None


def test_notices_ask_git_for_its_commits_once(local, folder, monkeypatch):
    git, names = Git(folder), [f"{n}.md" for n in range(5)]
    for name in names:
        (folder / name).write_text(PLAN)
    git("init", "-q"), git("add", ".")
    git("-c", "user.name=Owner", "-c", "user.email=owner@example.com", "commit", "-m", "Start")
    for name in names:
        assert not local.edit(name, "[ ] Run", "[x] Run").error
    git("checkout", ".")
    asked, run = [], Repository.run
    monkeypatch.setattr(Repository, "run", lambda r, *w, **k: asked.append(w) or run(r, *w, **k))
    assert "Your work was overwritten" in notices(local)[0]
    assert len(asked) <= 4 + 2 * len(names)
