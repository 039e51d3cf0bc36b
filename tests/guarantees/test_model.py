"""The server against a dictionary, with outside edits, a shell, git and restarts."""

import itertools
import subprocess

import repositories
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

git = repositories.git
NAMES = st.sampled_from(["a", "b", "in/c"])
TEXTS = st.text("xyé \n", max_size=8)
PICKS = st.integers(0, 100)


def test_the_server_behaves_like_a_dictionary_of_numbered_texts(serve, folder, git):
    places, restarts = itertools.count(), itertools.count()
    servers = [serve(), serve()]

    class Files(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.place = folder / str(next(places))
            self.disk, self.history, self.held, self.staged = {}, {}, {}, {}

        def path(self, name):
            return str(self.place / name)

        def observe(self, name):
            """What any call does first: an unseen change becomes a version."""
            for each in {*self.history, name}:
                history = self.history.setdefault(each, [])
                if self.disk.get(each) != (history[-1] if history else None):
                    history.append(self.disk.get(each))
                    if each != name:  # The call's notices might look at it, or might not.
                        servers[0].call("read_file", path=self.path(each))
            return self.history[name]

        def pick(self, name, pick):
            """A version that was given out, and whether it is current."""
            history = self.observe(name)
            number, version = [(0, "new"), *self.held.get(name, ())][::-1][
                pick % (1 + len(self.held.get(name, ())))
            ]
            return version, number == len(history) if number else name not in self.disk

        def landed(self, name, text, result, whole=True):
            self.history[name].append(text)
            self.disk[name] = text
            assert result["number"] == len(self.history[name]), result.text
            if whole:
                self.held.setdefault(name, []).append((result["number"], result["version"]))

        @rule(name=NAMES)
        def read(self, name):
            history, result = self.observe(name), servers[0].call("read_file", path=self.path(name))
            if name in self.disk:
                assert (result["content"], result["number"]) == (self.disk[name], len(history))
                self.held.setdefault(name, []).append((result["number"], result["version"]))
            else:
                assert result.error == "not_found"

        @rule(name=NAMES, text=TEXTS, pick=PICKS)
        def write(self, name, text, pick):
            version, current = self.pick(name, pick)
            # A text that was refused before would be taken for the same write, sent again.
            text += str(next(places))
            result = servers[0].write(self.path(name), text, version)
            if current:
                self.landed(name, text, result)
            else:
                assert result.error == "conflict" and result["draft"]

        @rule(name=NAMES, text=TEXTS)
        def append(self, name, text):
            self.observe(name)
            result = servers[0].ok("append_file", path=self.path(name), content=text, inline=True)
            self.landed(name, self.disk.get(name, "") + text, result, whole=False)

        @rule(name=NAMES, pick=PICKS)
        def delete(self, name, pick):
            version, current = self.pick(name, pick)
            result = servers[0].call("delete_file", path=self.path(name), expected_version=version)
            if current and name in self.disk:
                self.landed(name, None, result, whole=False)
                del self.disk[name]
            else:
                assert result.error in ("conflict", "not_found")

        @rule(name=NAMES, pick=PICKS)
        def read_an_old_version(self, name, pick):
            if history := self.observe(name):
                number = pick % len(history) + 1
                result = servers[0].call("read_file", path=self.path(name), at=number)
                assert result.get("content") == history[number - 1]

        @rule(name=NAMES, text=st.none() | TEXTS)
        def change_from_outside(self, name, text):
            path = self.place / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink(missing_ok=True)
                self.disk.pop(name, None)
            else:
                path.write_text(text)
                self.disk[name] = text

        @rule(name=NAMES)
        def append_from_a_shell(self, name):
            if name in self.disk:
                subprocess.run(f"echo line >> {name}", shell=True, cwd=self.place, check=True)
                self.disk[name] += "line\n"

        @rule()
        def rename_the_folder_away_or_back(self):
            here, away = self.place / "in", self.place / "away"
            for source, target in ((away, here), (here, away)):
                if source.exists() and not target.exists():
                    subprocess.run(["mv", source, target], check=True)
                    if f"{source.name}/c" in self.disk:
                        self.disk[f"{target.name}/c"] = self.disk.pop(f"{source.name}/c")
                    return

        @rule()
        def git_add(self):
            if self.disk or self.staged:
                git("add", "-A", self.place.name)
                self.staged = dict(self.disk)
                assert git("ls-files", self.place.name).split() == sorted(
                    f"{self.place.name}/{name}" for name in self.disk
                )

        @rule()
        def git_restore(self):
            if self.staged:
                git("restore", self.place.name)
                self.disk |= self.staged

        @rule()
        def switch_or_restart(self):
            # Starting a process is slow, so most turns go to the other one that is running.
            if next(restarts) % 25 == 0:
                servers[0].process.kill()
                servers[0] = serve()
            servers.reverse()

        @invariant()
        def the_disk_agrees(self):
            found = (path for path in self.place.rglob("*") if path.is_file())
            assert {str(p.relative_to(self.place)): p.read_text() for p in found} == self.disk

    quick = settings(
        max_examples=15,
        stateful_step_count=40,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Files, settings=quick)
