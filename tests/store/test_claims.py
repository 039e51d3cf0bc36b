import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from confined import confined
from harness import InProcess
from polling import until

from casgate.store.claims import ClaimRequest
from casgate.store.db.tables import claims
from casgate.tools.tool import Caller


def claim(tools, *paths, seconds=60, **arguments):
    return tools.call("claim_files", paths=list(paths), seconds=seconds, **arguments)


def hold(tools, *paths, **arguments):
    result = claim(tools, *paths, **arguments)
    assert result.error is None, result.text
    return result["holder"]


def release(tools, holder, *paths):
    return tools.ok("claim_files", paths=list(paths), seconds=0, agent=holder)


def rows(tools):
    with tools.workspace.backend.tables() as sql:
        return claims.live(sql)


def waiting(tools):
    return list(dict.fromkeys(r.holder.partition("#")[0] for r in rows(tools) if not r.granted))


def queue(tools, observer, agent, *paths, seconds=60):
    """Starts a wait, and returns once it has its place."""
    call = tools.start("claim_files", paths=list(paths), seconds=seconds, agent=agent, wait=50)
    until(lambda: agent.partition("#")[0] in waiting(observer))
    return call


def with_token(tools, portal, token, prefixes, read_only=False):
    narrow = InProcess(confined(tools.workspace, prefixes, read_only), portal)
    narrow._caller = Caller(narrow.workspace, "client", token)
    return narrow


def test_only_the_holder_writes_and_a_refused_write_lands_later(gate):
    version = gate.put("a.txt", "one\n")["version"]
    holder = hold(gate, "a.txt", agent="ann", note="rewriting")
    assert holder.startswith("ann#")
    refused = gate.write("a.txt", "one\ntwo\n", version, agent="bob")
    assert (refused.error, refused["holder"]) == ("claimed", holder)
    assert "rewriting" in refused.text
    assert gate.write("a.txt", "zero\none\n", version, agent=holder).error is None
    assert gate.call("resolve_conflict", draft=refused["draft"]).error == "claimed"
    assert release(gate, holder, "a.txt")["released"] == ["a.txt"]
    gate.ok("resolve_conflict", draft=refused["draft"])
    assert gate.text_of("a.txt") == "zero\none\ntwo\n"
    assert [each["agent"] for each in gate.versions("a.txt", agent="ann")] == [holder]


@pytest.mark.parametrize("name", [None, "worker#1", "worker#deadbeef"])
def test_a_shared_name_neither_writes_nor_renews_nor_releases(gate, name):
    holder = hold(gate, "a.txt", agent=name)
    assert gate.write("a.txt", "x", agent=name).error == "claimed"
    assert claim(gate, "a.txt", agent=name)["holder"] == holder
    assert claim(gate, "a.txt", agent=name).error == "claimed"
    nothing = release(gate, name, "a.txt")
    assert nothing["released"] == []
    assert nothing.text.startswith("Nothing was released") and nothing["message"] in nothing.text
    assert [row.holder for row in rows(gate)] == [holder]


def test_a_claim_covers_what_is_above_and_below_it_and_no_more(gate):
    hold(gate, "tasks/3")
    taken = ["tasks", ".", "tasks/3/notes.md", "./tasks/../tasks/3/"]
    assert [claim(gate, path).error for path in taken] == ["claimed"] * 4
    assert gate.write("tasks/3/notes.md", "x").error == "claimed"
    hold(gate, "tasks/30")


def test_several_paths_are_granted_all_or_none(gate):
    first = hold(gate, "b")
    refused = claim(gate, "a", "b", "c")
    assert (refused.error, refused["holder"]) == ("claimed", first) and refused["expires"]
    assert len(rows(gate)) == 1


def test_a_holder_renews_extends_and_releases_in_parts(gate):
    first = claim(gate, "a", seconds=10, note="mine")
    holder = first["holder"]
    again = claim(gate, "a", "d/x", "d/y", seconds=100, agent=holder)
    assert again["holder"] == holder and again["renewed"] and again["expires"] > first["expires"]
    assert [row.note for row in rows(gate)] == ["mine", None, None]
    assert release(gate, holder, "d") == {"released": ["d/x", "d/y"], "held": ["a"]}


def test_a_claim_that_had_ended_comes_back_under_a_new_name(gate):
    old = hold(gate, "a", seconds=0.01, agent="ann")
    until(lambda: not rows(gate))
    again = claim(gate, "a", agent=old)
    assert again["holder"] != old and again["holder"].count("#") == 1
    assert "had ended" in again["message"]


def test_of_racing_claims_one_wins(join):
    gates = [join() for _ in range(4)]
    calls = [(g, g.start("claim_files", paths=["x", "y"], seconds=60)) for g in gates * 4]
    results = [each.finish(call) for each, call in calls]
    assert sorted(str(result.error) for result in results) == ["None"] + ["claimed"] * 15


def test_a_write_planned_before_a_grant_does_not_land_after_it(join, monkeypatch):
    writer, claimer = join(), join()
    apply = writer.workspace.backend.apply

    def claim_then_apply(plan, checkpoint):
        hold(claimer, "a.txt")
        return apply(plan, checkpoint)

    monkeypatch.setattr(writer.workspace.backend, "apply", claim_then_apply)
    assert writer.write("a.txt", "late").error == "claimed"
    assert claimer.call("read_file", path="a.txt").error == "not_found"


def test_nobody_jumps_the_queue(join):
    gate, other = join(), join()
    holder = hold(gate, "a")
    call = queue(other, gate, "early", "a", "b")
    jumper = claim(gate, "b")
    assert jumper.error == "claimed" and jumper["holder"].startswith("early#")
    hold(gate, "c")
    release(gate, holder, "a")
    assert claim(gate, "a").error == "claimed"
    assert other.finish(call)["paths"] == ["a", "b"]


def test_renewing_does_not_starve_a_waiter(gate):
    first = claim(gate, "d")
    call = queue(gate, gate, "next", "d/x")
    for path in ("d", "d/x", "d/x/deeper"):
        again = claim(gate, path, seconds=3000, agent=first["holder"])
        assert (again["renewed"], again["expires"]) == (False, first["expires"])
    hold(gate, "d", "d/x", "d/x/deeper", seconds=0.05, agent=first["holder"])
    assert gate.finish(call)["holder"].startswith("next#")


def test_holders_who_would_wait_for_each_other_are_told_at_once(gate):
    ann, bob = hold(gate, "a", agent="ann"), hold(gate, "b", agent="bob")
    call = queue(gate, gate, ann, "b")
    refused = claim(gate, "a", agent=bob, wait=3000)
    assert refused.error == "claimed" and "Release yours" in refused.text
    release(gate, bob, "b")
    assert gate.finish(call)["holder"] == ann


def test_a_wait_that_runs_out_blocks_nobody_and_keeps_its_place(gate):
    holder = hold(gate, "a")
    refused = claim(gate, "a", agent="first", wait=0.3)
    assert (refused.error, refused["holder"]) == ("claimed", holder)
    assert waiting(gate) == []
    second = queue(gate, gate, "second", "a")
    first = queue(gate, gate, refused["ticket"], "a")
    release(gate, holder, "a")
    release(gate, gate.finish(first)["holder"], "a")
    assert gate.finish(second).error is None


def test_a_waiter_writes_only_to_join_and_for_its_heartbeat(gate, monkeypatch):
    hold(gate, "a")
    backend, writes = gate.workspace.backend, []
    transaction = backend.transaction
    monkeypatch.setattr(backend, "transaction", lambda *k: writes.append(k) or transaction(*k))
    assert claim(gate, "a").error == "claimed" and not writes
    application = ClaimRequest(gate.workspace.access, ["a"], "bob", 60, wait=100)
    assert [application.attempt() for _ in range(20)] == [None] * 20
    assert len(writes) == 1 and 0 < application.patience <= 3
    with transaction(claims.KEY) as sql:
        claims.prolong(sql, claims.live(sql)[1:], nearly := sql.now() + 1)
    application.attempt()
    assert len(writes) == 2 and rows(gate)[1].expires > nearly + 2


def test_a_grant_that_its_caller_never_hears_of_is_given_back(gate, monkeypatch):
    attempt, calls = ClaimRequest.attempt, []

    def attempt_then_cancel(application):
        grant = attempt(application)
        until(lambda: calls)
        calls[0].cancel()
        calls.append(grant)
        return grant

    monkeypatch.setattr(ClaimRequest, "attempt", attempt_then_cancel)
    calls.append(gate.start("claim_files", paths=["a"], seconds=600))
    until(lambda: len(calls) == 2 and not rows(gate))
    assert calls[1].holder


def test_a_token_claims_within_its_reach_and_learns_nothing_beyond(gate, portal):
    narrow = with_token(gate, portal, "ci", ["top/mine"])
    holder = hold(narrow, "top/mine/a", agent="job")
    assert holder.startswith("ci:job#")
    assert narrow.write("top/mine/a", "x", agent=holder).error is None
    rival = with_token(gate, portal, "rival", None)
    assert release(rival, holder, "top/mine/a")["released"] == []
    release(narrow, holder, "top/mine/a")
    assert claim(narrow, "top").error == "not_allowed"
    assert claim(with_token(gate, portal, "ro", None, True), "a").error == "not_allowed"
    hold(gate, "top", "hidden", note="the secret plan")
    refused = claim(narrow, "top/mine/a")
    assert refused.error == "claimed"
    assert not any(word in refused.text + json.dumps(refused) for word in ("top", "secret plan"))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"seconds": 3601}, "invalid_arguments"),
        ({"seconds": "nan"}, "invalid_arguments"),
        ({"wait": -1}, "invalid_arguments"),
        ({"paths": []}, "invalid_arguments"),
        ({"agent": "x" * 92}, "invalid_arguments"),
        ({"agent": "outside"}, "invalid_arguments"),
        ({"paths": [str(n) for n in range(501)]}, "too_large"),
        ({"paths": ["a", "../beyond"]}, "not_allowed"),
    ],
)
def test_bad_arguments_claim_nothing(local, arguments, error):
    assert local.call("claim_files", **{"paths": ["a"], "seconds": 5} | arguments).error == error
    assert not rows(local)


def test_the_longest_name_still_gives_a_holder_that_can_write(local):
    assert local.write("a", "x", agent=hold(local, "a", agent="x" * 91)).error is None


def test_sixteen_agents_in_four_processes_get_their_turns_in_order(serve, local):
    servers = [serve() for _ in range(4)]
    local.put("log.txt", "")
    opener = hold(local, "log.txt")
    names = [f"agent{n}" for n in range(16)]
    calls = [queue(servers[n % 4], local, name, "log.txt") for n, name in enumerate(names)]
    release(local, opener, "log.txt")

    def take_turns(first):
        server = servers[first]
        for call in calls[first::4]:
            holder = server.finish(call)["holder"]
            found = server.read("log.txt")
            text = f"{found['content']}{holder.partition('#')[0]}\n"
            assert server.write("log.txt", text, found["version"], agent=holder).error is None
            release(server, holder, "log.txt")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(take_turns, range(4)))
    assert local.text_of("log.txt").split() == names


def test_a_dead_holder_and_a_dead_waiter_both_run_out(serve, local):
    server = serve()
    holder = hold(server, "a")
    queue(server, local, "doomed", "a")
    hold(server, "a", seconds=2, agent=holder)
    server.process.kill()
    server.process.wait()
    assert local.write("a", "x", agent=hold(local, "a", wait=30)).error is None


def test_cancelling_or_hanging_up_leaves_the_queue(serve, local):
    def places():
        with local.workspace.backend.tables() as sql:
            return [row for row in claims.everything(sql) if not row.granted]

    server = serve()
    hold(local, "a")
    server.notify("notifications/cancelled", {"requestId": queue(server, local, "one", "a")})
    until(lambda: not places())
    queue(server, local, "two", "a")
    server.process.stdin.close()
    assert server.process.wait(10) == 0
    assert not places()
