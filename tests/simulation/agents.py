"""Plays agents, which only ever add marks to a file, and know only what their replies told them."""

from dataclasses import dataclass, field

from .texts import FIRST_PATHS, PATHS, TASKS, marks_in, with_line

_TOOLS = {
    "write": "write_file_if_version",
    "edit": "edit_file",
    "append": "append_file",
    "delete": "delete_file",
    "move": "move_file",
}


@dataclass(eq=False)
class Call:
    """One request, however often it is sent. Its mark is in its note and in each text it adds."""

    agent: "Agent"
    mark: str
    tool: str
    arguments: dict
    changes: list[dict] = field(default_factory=list)
    draft_of: "Call | None" = None
    moment: int = 0
    """The length of the trace when it was first sent."""
    tries: int = 0
    reply: dict | None = None
    errors: set[str] = field(default_factory=set)
    """The errors of all its tries."""
    in_doubt: bool = False
    """A try of it may have landed without saying so."""
    waited: bool = False
    known: set[str] = field(default_factory=set)
    """The marks that its agent had been sent before its last try."""
    files_read: set[str] = field(default_factory=set)
    """The files that the server of all its tries had shown its agent."""

    @property
    def error(self):
        return self.reply and self.reply.get("error")

    @property
    def adds_its_mark(self):
        return self.mark in str(self.changes)

    @property
    def succeeded(self):
        return self.reply is not None and not self.error


class Agent:
    def __init__(self, world, name, store):
        self.name = name
        self.store = store
        self.calls = []
        self.numbers = {"new": 0}
        """The number of each version that it holds."""
        self._world = world
        self._random = world.random
        self._copies = {}
        self._known = set()
        self._files_read = set()
        self._drafts = []
        self._again = None

    def note_restart(self):
        self._files_read = set()

    def next_call(self):
        call, self._again = self._again or self._new_call(), None
        if not call.tries:
            call.moment, call.files_read = len(self._world.trace), set(self._files_read)
            self.calls.append(call)
        call.tries += 1
        call.known = set(self._known)
        call.files_read &= self._files_read
        return call

    def hear(self, call, reply):
        """Take a call's reply, or None if it never came."""
        call.reply = reply and reply.data
        call.errors |= {call.error} - {None}
        call.in_doubt |= not reply or call.error == "outcome_unknown"
        if not reply or call.error in ("busy", "outcome_unknown"):
            is_safe = "idempotency_key" in call.arguments or not call.in_doubt
            if is_safe and call.tries < 3 and self._random.random() < 0.8:
                self._again = call
        if reply:
            self._known |= marks_in(reply.text) | marks_in(str(reply.data))
            self._learn(call, reply.data)

    def _learn(self, call, data):
        if call.error:
            if data.get("draft") and call.changes:
                self._drafts.append((call, data))
            elif call.draft_of and data.get("clashes"):
                self._drafts.append((call.draft_of, data))
            return
        changes = {change.get("path"): change for change in call.changes}
        for file in data.get("files", [data]):
            if not (version := file.get("version")):
                continue
            path, self.numbers[version] = file["path"], file["number"]
            if "content" in file:
                self._copies[path] = (version, file["content"])
                # A read that got no lock has kept no text to check an edit against.
                if file["complete"] and not call.waited:
                    self._files_read.add(path)
                elif file["complete"]:
                    self._files_read.discard(path)
            elif path in changes and "moved_from" not in file:
                self._copies[path] = (version, _after(changes[path], self._copy(path)[1]))
        if "idempotency_key" in call.arguments and call.tries == 1 and self._random.random() < 0.1:
            self._again = call

    def _copy(self, path):
        return self._copies.get(path, ("new", ""))

    def _new_call(self):
        random, mark = self._random, self._world.new_mark()
        paths, kinds = self._world.weather.paths, self._world.weather.kinds
        path, kind = random.choice(paths), random.choice(kinds)
        if not self.calls or kind == "read_files":
            return Call(self, mark, "read_files", {"paths": list(paths)})
        if kind == "read":
            part = {"limit": 3} if random.random() < 0.25 else {}
            return Call(self, mark, "read_file", {"path": path} | part)
        signed = {"note": mark.upper()}  # A notice that quotes the note does not show the change.
        if random.random() < 0.7:
            signed["idempotency_key"] = mark.rjust(16, "k")
        if self._drafts and random.random() < 0.4:
            return self._resolve(mark, signed)
        if kind == "commit":
            single = [each for each in kinds if each in _TOOLS] or ["write"]
            several = random.sample(FIRST_PATHS, random.randint(2, 3))
            changes = [self._change(random.choice(single), each, mark) for each in several]
            return Call(self, mark, "commit_changes", {"changes": changes} | signed, changes)
        change = self._change(kind, path, mark)
        arguments = {name: value for name, value in change.items() if name != "action"}
        return Call(self, mark, _TOOLS[kind], arguments | signed, [change])

    def _change(self, action, path, mark):
        random, (version, text) = self._random, self._copy(path)
        change = {"action": action, "path": path}
        weather = self._world.weather
        is_careful = version != "new" and random.random() < weather.versions
        if action in ("write", "delete") or is_careful:
            change["expected_version"] = version
        if action == "write":
            if random.random() >= weather.same_bytes:
                text = with_line(text, mark, random)
            change |= {"content": text, "merge": random.random() < 0.5}
        elif action == "edit":
            task = random.choice((TASKS[0], *TASKS))
            change["edits"] = [{"old_text": task, "new_text": f"{task} ({mark})"}]
        elif action == "append":
            change["content"] = f"line {mark}\n"
        elif action == "move":
            others = [each for each in PATHS if each != path]
            change |= {"source": change.pop("path"), "destination": random.choice(others)}
        return change

    def _resolve(self, mark, signed):
        refused, refusal = self._drafts.pop()
        arguments = {"draft": refusal["draft"]} | signed
        if clashes := refusal.get("clashes"):
            arguments["resolutions"] = [{"clash": c["clash"], "take": "both"} for c in clashes]
        return Call(self, mark, "resolve_conflict", arguments, draft_of=refused)


def _after(change, text):
    """Return an agent's own copy of a file after its change. It lacks what others have added."""
    if change["action"] == "edit":
        (edit,) = change["edits"]
        return text.replace(edit["old_text"], edit["new_text"])
    return text + change["content"] if change["action"] == "append" else change.get("content", "")
