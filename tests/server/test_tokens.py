"""`casgate token`, and what a token does and does not reach on a running server."""

import json
import socket
import subprocess
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest
from harness import CASGATE
from http_harness import ERAS, TOKEN, HttpServer, outcome

from casgate.server.cli import main
from casgate.store.base.errors import GateError
from casgate.store.workspace import Workspace
from casgate.tools.toolbox import ALL

# Each name and text outside the scope holds one of these, and no request of a scoped token does,
# except for the paths that it aims at.
UNSEEN = ("CANARY", "unnamed")
TARGET = "team-b/target.txt"
KEY = "a-key-that-another-token-used"


@pytest.fixture
def command(capsys):
    def run(*words, fails=False):
        assert bool(main(["token", *map(str, words), "--json"])) == fails
        printed = json.loads(capsys.readouterr().out)
        return printed["message"] if fails else printed

    return run


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def site(request, tmp_path_factory):
    """A running server, with the store opened beside it for making and revoking tokens."""
    name = None
    if request.param == "postgres":
        store, folders, name = request.getfixturevalue("postgres").url, [], uuid.uuid4().hex
    else:
        store = str(tmp_path_factory.mktemp("store") / "versions.db")
        folders = [str(tmp_path_factory.mktemp("files").resolve())]
    with (
        HttpServer(store, *folders, *(["--workspace", name] if name else [])) as server,
        closing(Workspace.open(folders, store, name=name)) as workspace,
    ):

        def issue(*prefixes, name=None, read_only=False):
            paths = [workspace.access.resolve(prefix) for prefix in prefixes]
            token, secret = workspace.tokens.create(
                name or uuid.uuid4().hex, read_only=read_only, prefixes=paths
            )
            return token.name, secret

        yield SimpleNamespace(
            server=server,
            admin=server.client(),
            issue=issue,
            revoke=lambda name: workspace.tokens.revoke(name),
            uri=lambda path: "file://" + workspace.access.resolve(path),
        )


@pytest.fixture(scope="module")
def scene(site):
    """`team/` is the scope. `team-b/` has files, a history, drafts, moves and a claim."""
    admin = site.admin
    admin.put("team/own.txt", "own text\n")
    cursor = admin.ok("list_versions")["cursor"]
    old = admin.put(TARGET, "CANARY old text\n", note="CANARY")["version"]
    admin.put("team-b/unnamed.txt", "CANARY text\n")
    admin.put("unnamed-top.txt", "CANARY text\n")
    admin.put("team/leaving.txt", "leaving\n")
    left = admin.read("team/leaving.txt")["version"]
    admin.ok("move_file", source="team/leaving.txt", destination="team-b/unnamed-left.txt")
    admin.put("team-b/unnamed-left.txt", "CANARY since it left\n")
    admin.put("team-b/unnamed-source.txt", "CANARY before it came\n")
    admin.put("team-b/unnamed-source.txt", "harmless\n")
    admin.ok("move_file", source="team-b/unnamed-source.txt", destination="team/arrived.txt")
    both = [
        {"action": "append", "path": "team/shared.txt", "content": "shared\n"},
        {"action": "append", "path": "team-b/unnamed.txt", "content": "CANARY more\n"},
    ]
    mixed_commit = admin.ok("commit_changes", changes=both)["commit"]
    stale = {"action": "write", "path": "team/own.txt", "content": "x", "expected_version": "new"}
    mixed_draft = admin.call("commit_changes", changes=[stale, both[1]])["draft"]
    replay = {"path": TARGET, "content": "more text\n", "idempotency_key": KEY}
    last = admin.ok("append_file", **replay)
    draft = admin.write(TARGET, "CANARY draft\n", old)["draft"]
    claim = {"paths": ["team-b/unnamed.txt"], "seconds": 3600, "agent": "CANARY", "note": "CANARY"}
    admin.ok("claim_files", **claim)
    return SimpleNamespace(
        cursor=cursor,
        old=old,
        left=left,
        version=admin.read(TARGET)["version"],
        commit=last["commit"],
        mixed_commit=mixed_commit,
        drafts=[draft, mixed_draft],
        replay=replay,
    )


def aimed_outside(scene):
    """For each tool, calls that would work, or tell something, with a wider token."""
    target, at = {"path": TARGET}, {"path": TARGET, "expected_version": scene.version}
    edits = [{"old_text": "more", "new_text": "less"}]
    own = {"action": "append", "path": "team/own.txt", "content": "x"}
    return {
        "read_file": [
            target,
            target | {"at": 1},
            target | {"since": scene.old},
            {"path": f"team/../{TARGET}"},
        ],
        "read_files": [{"paths": [TARGET]}],
        "list_versions": [target | {"diff": True}, {"path": "team-b"}],
        "write_file_if_version": [
            at | {"content": "x"},
            {"path": "team-b/new", "content": "x", "expected_version": "new"},
            {"path": "team2", "content": "x", "expected_version": "new"},
        ],
        "edit_file": [target | {"edits": edits}, target | {"edits": edits, "dry_run": True}],
        "append_file": [target | {"content": "x"}, scene.replay],
        "resolve_conflict": [
            {"draft": draft, "dry_run": dry} for draft in scene.drafts for dry in (True, False)
        ],
        "commit_changes": [
            {"changes": [own, at | {"action": "restore", "number": 1}]},
            {"changes": [own, {"action": "mkdir", "path": "team-b/folder"}]},
            {"changes": [own], "depends_on": [target | {"version": scene.old}]},
        ],
        "delete_file": [at],
        "move_file": [
            {"source": TARGET, "destination": "team/taken.txt"},
            {"source": "team/own.txt", "destination": "team-b/given.txt"},
            {"source": "team", "destination": "team2"},
        ],
        "revert_changes": [
            {"commit": scene.commit},
            {"commit": scene.commit, "dry_run": True},
            {"by": "default", "path": "team-b"},
        ],
        "list_files": [{"path": "team-b"}, target],
        "search_files": [{"pattern": "text", "path": "team-b"}, target | {"pattern": "text"}],
        "wait_for_change": [
            target | {"since": scene.old, "timeout": 0},
            {"path": "team-b", "since": scene.cursor, "timeout": 0},
        ],
        "claim_files": [{"paths": [path], "seconds": 60} for path in (TARGET, ".", "team-b")],
    }


def aimed_around(scene):
    """Calls that the scope allows, and whose answers border on what it does not."""
    return [
        ("list_files", {"depth": 5}),
        ("list_files", {"glob": "**/*.txt", "ignored": True}),
        ("search_files", {"pattern": ".", "context": 2}),
        ("list_versions", {"diff": True}),
        ("list_versions", {"path": ".", "since": scene.cursor, "diff": True}),
        ("list_versions", {"path": "team/leaving.txt", "diff": True}),
        ("list_versions", {"path": "team/arrived.txt", "diff": True}),
        *(("read_file", {"path": "team/arrived.txt", "at": number}) for number in (1, 2, 3)),
        ("read_file", {"path": "team/leaving.txt"}),
        ("read_file", {"path": "team/leaving.txt", "since": scene.left}),
        ("read_file", {"path": "team"}),
        ("read_file", {"path": "team/target.txt"}),
        ("wait_for_change", {"path": ".", "since": scene.cursor, "timeout": 0}),
        ("wait_for_change", {"path": "team/leaving.txt", "since": scene.left, "timeout": 0}),
        ("revert_changes", {"by": "default", "dry_run": True}),
        ("revert_changes", {"commit": scene.mixed_commit, "dry_run": True}),
        ("append_file", {"path": "team/own.txt", "content": "x", "idempotency_key": KEY}),
        *(
            (
                "write_file_if_version",
                {"path": "team/leaving.txt", "content": "x", "expected_version": scene.left}
                | {"merge": merge},
            )
            for merge in (False, True)
        ),
    ]


def shows_nothing(answer):
    text = json.dumps(answer) + getattr(answer, "text", "")
    return not any(word in text for word in UNSEEN)


def state_of(site):
    history = site.admin.ok("list_versions", limit=100)
    return history["versions"], site.admin.ok("list_files", depth=5)


def test_a_token_is_shown_once_and_stored_as_a_hash(command, store, folder):
    made = command("create", "ci", "--read-only", "--prefix", folder / "docs")
    secret = made.pop("token")
    assert (made["access"], made["prefixes"]) == ("read", [(folder / "docs").as_posix()])
    assert command("list") == {"tokens": [made]}
    assert not any(secret.encode() in f.read_bytes() for f in store.parent.iterdir() if f.is_file())
    assert "already" in command("create", "ci", fails=True)
    assert secret not in command("revoke", secret, fails=True)
    assert command("revoke", "ci")["revoked"]
    assert command("create", "ci")["token"] != secret


@pytest.mark.parametrize("name", ["a:b", "a#1", "outside", "default", "", "a b", "é", "a" * 41])
def test_a_name_that_could_pass_for_another_is_refused(command, name):
    assert "A token's name" in command("create", name, fails=True)


def test_a_relative_prefix_is_fixed_when_the_token_is_made(command, folder, monkeypatch):
    (folder / "docs").mkdir()
    monkeypatch.chdir(folder)
    assert command("create", "a", "--prefix", "docs/")["prefixes"] == [(folder / "docs").as_posix()]
    assert "absolute" in command("create", "b", "--prefix", "elsewhere", fails=True)
    assert "not a path" in command("create", "b", "--prefix", "", fails=True)
    assert "pattern" in command("create", "b", "--prefix", "docs/*", fails=True)


def test_a_postgres_prefix_starts_at_the_root(command, postgres, workspace_name):
    store = ["--store", postgres.url, "--workspace", workspace_name]
    assert command("create", "a", "--prefix", "docs", *store)["prefixes"] == ["/docs"]


@pytest.mark.posix
def test_a_link_in_the_place_of_a_prefix_does_not_widen_it(folder, store):
    with closing(Workspace.open([str(folder)], str(store))) as workspace:
        token, _ = workspace.tokens.create("a", prefixes=[(folder / "docs").as_posix()])
        (folder / "docs").symlink_to(folder)
        with pytest.raises(GateError, match="outside your token's paths"):
            workspace.for_token(token).resolve("docs/anything")


def test_a_stored_token_is_enough_to_start_and_the_command_revokes_it(command, folder, store):
    create = [*CASGATE, "token", "create", "ci"]
    secret = subprocess.run(create, capture_output=True, text=True, check=True).stdout.strip()
    with HttpServer(store, folder, token="") as server:
        assert [server.status("/metrics", token=each) for each in (secret, " ", TOKEN)] == [
            200,
            401,
            401,
        ]
        command("revoke", "ci")
        assert server.status("/metrics", token=secret) == 401


def test_every_tool_has_its_scope_tested(site, scene):
    offered = {tool["name"] for tool in site.admin.request("tools/list")["result"]["tools"]}
    assert set(aimed_outside(scene)) == offered == {tool.name for tool in ALL}


@pytest.mark.parametrize("era", ERAS)
def test_a_missing_wrong_or_revoked_token_gets_nothing(site, scene, era):
    name, revoked = site.issue()
    site.server.client(revoked, era).read(TARGET)
    site.revoke(name)
    uri, before = site.uri(TARGET), state_of(site)
    requests = [
        ("tools/call", {"name": tool, "arguments": calls[0]})
        for tool, calls in aimed_outside(scene).items()
    ]
    requests += [(each, None) for each in ("initialize", "tools/list", "resources/list")]
    requests += [("resources/read", {"uri": uri}), ("resources/subscribe", {"uri": uri})]
    requests += [("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}})]
    for token in (None, "wrong", TOKEN[:-1], revoked):
        for request in requests:
            with site.server.client(token, era).send(*request) as response:
                assert response.status == 401
                assert response.getheader("www-authenticate").startswith("Bearer")
        assert site.server.status("/metrics", token=token) == 401
    assert state_of(site) == before


@pytest.mark.parametrize("era", ERAS)
def test_no_tool_reaches_past_a_prefix(site, scene, era):
    client, before = site.server.client(site.issue("team")[1], era), state_of(site)
    for tool, calls in aimed_outside(scene).items():
        for arguments in calls:
            result = client.call(tool, **arguments)
            error = result["files"][0]["error"] if tool == "read_files" else result.error
            assert error in ("not_allowed", "not_found"), (tool, arguments, result.text)
            assert shows_nothing(result), (tool, arguments, result.text)
    assert state_of(site) == before


def test_answers_within_a_prefix_tell_nothing_of_the_rest(site, scene):
    client = site.server.client(site.issue("team")[1])
    answers = [(call, client.call(call[0], **call[1])) for call in aimed_around(scene)]
    assert [(call, each.text) for call, each in answers if not shows_nothing(each)] == []
    assert [each.text for _, each in answers if "team-b" in each.text] == []
    assert all("own.txt" in each.text for _, each in answers[:4])


@pytest.mark.parametrize("era", ERAS)
def test_no_resource_reaches_past_a_prefix(site, scene, era):
    client = site.server.client(site.issue("team")[1], era)
    listed = client.request("resources/list")["result"]
    assert site.uri("team/own.txt") in [each["uri"] for each in listed["resources"]]
    assert "team-b" not in str(listed) and shows_nothing(listed)
    for uri in (site.uri(TARGET), f"{site.uri('team')}/%2e%2e/{TARGET}"):
        assert "not_allowed" in client.request("resources/read", {"uri": uri})["error"]["message"]


def test_waits_and_subscriptions_wake_only_within_a_prefix(site):
    client = site.server.client(site.issue("near")[1])
    uris = [site.uri("far/unnamed.txt"), site.uri("near/file.txt")]
    accepted, news = client.listen(*uris)
    with closing(news):
        wait = client.begin("wait_for_change", path=".", timeout=60)
        site.admin.put("far/unnamed.txt", "CANARY\n")
        site.admin.put("near/file.txt", "news\n")
        assert accepted == uris[1:] == [next(news)["params"]["uri"]]
    result = outcome(wait)
    assert "near/file.txt" in result.text and shows_nothing(result)


def test_a_read_token_reads_and_changes_nothing(site, scene):
    client, before = site.server.client(site.issue(read_only=True)[1]), state_of(site)
    readers = {tool.name for tool in ALL if tool.effect == "reads"}
    assert {tool["name"] for tool in client.request("tools/list")["result"]["tools"]} == readers
    for tool, calls in aimed_outside(scene).items():
        for arguments in (each for each in calls if not each.get("dry_run")):
            result = client.call(tool, **arguments)
            assert result.error == (None if tool in readers else "not_allowed"), result.text
    assert state_of(site) == before


def test_the_history_names_the_token_whatever_agent_says(site):
    client = site.server.client(site.issue(name="ann")[1])
    for agent in (None, "ann", "writer", "bob", "bob:writer", "outside", "annex"):
        client.ok("append_file", path="signed.txt", content="x", agent=agent)
    names = [each["agent"] for each in reversed(site.admin.versions("signed.txt"))]
    assert names == [
        "ann",
        "ann",
        "ann:writer",
        "ann:bob",
        "ann:bob:writer",
        "ann:outside",
        "ann:annex",
    ]


def test_a_claims_holder_is_of_no_use_to_another_token(site):
    owner, other = (site.server.client(site.issue()[1]) for _ in range(2))
    holder = owner.ok("claim_files", paths=["held.txt"], seconds=600)["holder"]
    assert other.write("held.txt", "x", agent=holder).error == "claimed"
    assert other.ok("claim_files", paths=["held.txt"], seconds=0, agent=holder)["released"] == []
    assert owner.write("held.txt", "x", agent=holder).error is None


@pytest.mark.parametrize("then_write", [True, False])
def test_revoking_ends_waits_and_subscriptions_under_way(site, then_write):
    name, secret = site.issue()
    path = f"{name}.txt"
    version = site.admin.put(path, "before\n")["version"]
    clients = [site.server.client(secret, era) for era in ERAS]
    waits = [c.begin("wait_for_change", path=path, since=version, timeout=3600) for c in clients]
    _, news = clients[-1].listen(site.uri(path))
    site.revoke(name)
    if then_write:
        site.admin.put(path, "CANARY\n")
    for result in map(outcome, waits):
        assert result.error == "not_allowed" and shows_nothing(result)
    [last_word] = news
    assert "revoked" in last_word["error"]["message"]


def test_revoking_stops_a_write_whose_body_is_still_on_its_way(site):
    name, secret = site.issue()
    call = {"name": "append_file", "arguments": {"path": "late.txt", "content": "x"}}
    body = site.server.client(era=ERAS[0]).body("tools/call", call)
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}\r\n"
        "Content-Type: application/json\r\nAccept: application/json\r\n"
        f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.server.port)) as raw:
        raw.sendall(head.encode())
        assert raw.recv(1000).startswith(b"HTTP/1.1 100")
        site.revoke(name)
        raw.sendall(body)
        assert raw.recv(1000).startswith(b"HTTP/1.1 401")
    assert site.admin.call("read_file", path="late.txt").error == "not_found"
