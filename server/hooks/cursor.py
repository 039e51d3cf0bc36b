"""Adapts the hooks of Cursor, as far as its documentation settles them. It has not been tried.

A hook that runs before a tool must answer `allow` or `deny`, and casgate never says `allow`. So
this only records edits and passes on notices.
"""

from ...store.base.requests import Change, Edit
from ...store.workspace import Call, Guard
from .adapter import Adapter, Sender
from .events import Answer, Json


class Cursor(Adapter):
    client = "cursor-vscode"

    def sender(self, event: Json, meta: Json) -> Sender:
        return Sender(event["conversation_id"])

    def handle(self, guard: Guard, name: str, event: Json) -> Answer:
        if name == "afterFileEdit":
            edits = tuple(Edit(each["old_string"], each["new_string"]) for each in event["edits"])
            guard.after(Call("", "Write", (Change("edit", event["file_path"], edits=edits),)))
        return self.telling(guard.notices()) if name == "postToolUse" else Answer()

    def output(self, name: str, answer: Answer) -> Json:
        return {"additional_context": answer.context}
