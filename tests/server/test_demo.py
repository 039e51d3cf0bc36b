import json
import os
import subprocess
import sys

import pytest

from casgate.server.cli import main
from casgate.server.demo.chance import chance_of_loss
from casgate.server.demo.plan import json_plan
from casgate.server.demo.wire import Wire, serve_command
from casgate.store.base.errors import GateError

# The assertion is in the demo's own process: only its servers may pay for the SDK.
DEMO = (
    "import sys; from casgate.server.cli import main\n"
    "assert main(['demo', *sys.argv[1:]]) == 0 and 'mcp' not in sys.modules"
)


def demo(home, *options):
    env = os.environ | {name: str(home) for name in ("HOME", "USERPROFILE", "TMPDIR")}
    env["CASGATE_STORE"] = str(home / "unused.db")
    command = [sys.executable, "-c", DEMO, *options]
    output = subprocess.run(command, env=env, cwd=home, stdout=subprocess.PIPE, check=True).stdout
    assert not list(home.iterdir())
    return output.decode("ascii")


def test_five_agents_pay_5_9_and_15_and_merging_brings_it_back_to_5(tmp_path):
    report = json.loads(demo(tmp_path, "--json"))
    rows = {r["scenario"]: (r["attempts"], r["landed"], r["cost"]) for r in report["scenarios"]}
    assert rows == {
        "no_gate": (5, 1, 5),
        "gate": (9, 5, 9),
        "gate_racing": (15, 5, 15),
        "merge": (9, 5, pytest.approx(5.1, abs=0.1)),
        "edit": (5, 5, pytest.approx(0.25, abs=0.25)),
    }
    assert [chance["agents"] for chance in report["no_gate_random_starts"]] == [2, 5]


def test_more_agents_than_servers_all_land_in_a_table_that_fits_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("casgate.server.commands.demo.MAX_SERVERS", 2)
    assert main(["demo", "--agents", "7"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert ["gate_racing", "28", "21", "7", "of", "7"] in [line.split()[:6] for line in lines]
    assert sum("7 of 7" in line for line in lines) == 4
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("agents", ["0", "-1", "101"])
def test_an_unreasonable_number_of_agents_is_refused(capsys, agents):
    assert main(["demo", "--agents", agents]) == 2
    assert "1 to 100" in capsys.readouterr().err


@pytest.mark.parametrize(("agents", "low", "high"), [(1, 0, 0), (2, 0.7, 0.8), (5, 1, 1)])
def test_random_start_times_lose_work_as_often_as_they_overlap(tmp_path, agents, low, high):
    assert low <= chance_of_loss(agents, tmp_path / "notes").rate <= high


def test_every_contribution_keeps_the_plans_length_and_is_counted():
    plan = json_plan(100)
    text = plan.text
    for done, work in enumerate(plan.contributions):
        assert plan.landed(text) == done
        text = work.apply(text)
        assert len(text) == len(plan.text)
    assert {task["status"] for task in json.loads(text)["tasks"]} == {"done"}


def test_pipelined_answers_are_received_in_any_order(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    for name in "abc":
        (folder / name).write_text(name)
    with Wire(serve_command(folder, tmp_path / "versions.db")) as server:
        server.greet()
        requests = [server.send("read_file", path=name) for name in "abc"]
        assert [server.receive(r).fields["content"] for r in reversed(requests)] == list("cba")
    assert server.process.returncode == 0


def test_a_server_that_stops_is_reported_with_its_last_words():
    command = [sys.executable, "-c", "raise SystemExit('no such folder')"]
    with Wire(command) as server, pytest.raises(GateError, match="no such folder"):
        server.greet()
