"""Promise 1, between real server processes: one winner, and no acknowledged write lost."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from faults import KEY, faulty
from harness import leftovers

from casgate.store.commit import pipeline as commit
from casgate.store.commit.staging import Staging


def add_lines(server, path, name, count):
    for index in range(count):
        while True:
            seen = server.read(path)
            result = server.write(path, f"{seen['content']}{name} {index}\n", seen["version"])
            if not result.error:
                break
            assert result.error == "conflict", result.text


def all_at_once(job, servers):
    with ThreadPoolExecutor(len(servers)) as pool:
        return list(pool.map(job, servers, range(len(servers))))


def assert_none_lost(path, writers, count):
    expected = [f"{name} {index}" for name in range(writers) for index in range(count)]
    assert sorted(path.read_text().splitlines()) == sorted(expected)
    assert not leftovers(path.parent)


def test_five_processes_lose_none_of_their_500_writes(serve, folder):
    (folder / "shared").touch()
    servers = [serve(fresh=True) for _ in range(5)]
    all_at_once(lambda server, name: add_lines(server, "shared", name, 100), servers)
    assert_none_lost(folder / "shared", 5, 100)
    assert servers[0].read("shared")["number"] == 501


@pytest.mark.posix
@pytest.mark.parametrize("native", [True, False])
def test_nested_folders_and_different_stores_lose_none(serve, folder, tmp_path, native):
    inner = folder / "a" / "b"
    inner.mkdir(parents=True)
    (inner / "shared").touch()
    servers = [
        serve("--store", tmp_path / f"{index}.db", folders=[served], **faulty(native=native))
        for index, served in enumerate((folder, inner.parent, inner, folder, inner))
    ]
    all_at_once(lambda server, name: add_lines(server, inner / "shared", name, 15), servers)
    assert_none_lost(inner / "shared", 5, 15)


def test_concurrent_calls_on_one_connection_have_one_winner_a_round(serve, folder):
    server, landed = serve(), []
    version = server.write("shared", "")["version"]
    for turn in range(30):
        texts = ["".join(landed) + f"{turn} {index}\n" for index in range(5)]
        arguments = {"path": "shared", "expected_version": version}
        requests = [server.start("write_file_if_version", content=t, **arguments) for t in texts]
        results = [server.finish(request) for request in requests]
        assert sorted(str(each.error) for each in results) == ["None", *["conflict"] * 4]
        winner = [each.error for each in results].index(None)
        landed.append(f"{turn} {winner}\n")
        version = results[winner]["version"]
    assert (folder / "shared").read_text() == "".join(landed)


def test_of_simultaneous_creates_and_moves_onto_one_path_one_wins(serve, folder, tmp_path):
    servers = [serve(), serve(), serve("--store", tmp_path / "other.db")]
    for turn in range(20):
        target = f"{turn}/new/file"
        servers[0].write(f"source{turn}", "0")
        requests = [
            servers[0].start("move_file", source=f"source{turn}", destination=target),
            *(
                servers[n].start(
                    "write_file_if_version", path=target, content=str(n), expected_version=0
                )
                for n in (1, 2)
            ),
        ]
        errors = [s.finish(request).error for s, request in zip(servers, requests, strict=True)]
        assert sorted(map(str, errors)) == ["None", "conflict", "conflict"]
        assert (folder / target).read_text() == str(errors.index(None))
        assert (folder / f"source{turn}").exists() == (errors[0] is not None)


def test_a_deleted_lock_file_loses_nothing(serve, folder, store):
    (folder / "shared").touch()

    def work(server, name):
        for index in range(30):
            store.with_name(store.name + ".lock").unlink(missing_ok=True)
            server.ok("append_file", path="shared", content=f"{name} {index}\n")

    servers = [serve() for _ in range(3)]
    all_at_once(lambda server, _: server.hello, servers)
    all_at_once(work, servers)
    assert_none_lost(folder / "shared", 3, 30)


def test_six_edits_sent_at_once_all_land(gate):
    gate.write("plan", "".join(f"task {n}: todo\n" for n in range(6)))
    edits = ([{"old_text": f"task {n}: todo", "new_text": f"task {n}: done"}] for n in range(6))
    requests = [gate.start("edit_file", path="plan", edits=each) for each in edits]
    assert not any(gate.finish(request).error for request in requests)
    assert gate.text_of("plan") == "".join(f"task {n}: done\n" for n in range(6))


def test_appends_never_conflict(join):
    gates = [join() for _ in range(4)]
    calls = [
        (g, g.start("append_file", path="log", content=f"{n} {i}"))
        for i in range(25)
        for n, g in enumerate(gates)
    ]
    assert not any(gate.finish(request).error for gate, request in calls)
    expected = sorted(f"{n} {i}" for i in range(25) for n in range(4))
    assert sorted(gates[0].text_of("log").splitlines()) == expected


def test_one_key_sent_to_several_servers_at_once_lands_once(join):
    gates = [join() for _ in range(4)]
    for turn in range(10):
        arguments = {"path": "log", "content": f"{turn}\n", "idempotency_key": f"{KEY}{turn}"}
        results = [
            g.finish(r) for g, r in [(g, g.start("append_file", **arguments)) for g in gates]
        ]
        assert {each["number"] for each in results} == {turn + 1}
        assert sum("replayed" in each for each in results) == 3


def test_write_skew_is_refused_in_a_race(join):
    first, second = join(), join()
    for turn in range(20):
        names = [f"{turn}/a", f"{turn}/b"]
        versions = [first.write(name, "on call")["version"] for name in names]
        calls = [
            gate.start(
                "commit_changes",
                changes=[
                    {
                        "action": "write",
                        "path": names[n],
                        "content": "off",
                        "expected_version": versions[n],
                    }
                ],
                depends_on=[{"path": names[1 - n], "version": versions[1 - n]}],
            )
            for n, gate in enumerate((first, second))
        ]
        assert sorted(str(first.finish(call).error) for call in calls) == ["None", "conflict"]


def test_read_files_never_sees_half_a_commit(join):
    writer, reader = join(), join()
    for name in "abc":
        writer.write(name, "0\n")
    changes = [{"action": "append", "path": name, "content": "x\n"} for name in "abc"]
    commits = [writer.start("commit_changes", changes=changes) for _ in range(40)]
    while not all(each.done() for each in commits):
        files = reader.ok("read_files", paths=list("abc"))["files"]
        assert len({each["content"] for each in files}) == 1
    assert not any(writer.finish(each).error for each in commits)


def test_a_slow_plan_is_made_again_without_holding_others_up(join, monkeypatch):
    slow, other, finish, rounds = join(), join(), Staging.finish, []
    slow.write("plan", "todo\n")

    def lose_three_times(working, **options):
        if working.plan.actor.agent == "slow" and len(rounds) < 3:
            rounds.append(other.call("append_file", path="plan", content="more\n").error)
        return finish(working, **options)

    monkeypatch.setattr(commit, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(Staging, "finish", lose_three_times)
    assert not slow.edit("plan", "todo", "done", agent="slow").error
    assert rounds == [None] * 3
