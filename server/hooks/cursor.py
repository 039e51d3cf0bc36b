"""Adapts the hooks of Cursor, as far as its documentation settles them. It has not been tried.

A hook that runs before a tool must answer `allow` or `deny`, and casgate never says `allow`. So
this only records edits and passes on notices.
"""

import secrets

from ...store.base.requests import Change, Edit
from ...store.workspace import Call
from .adapter import Adapter
from .events import Answer, Json

_EDIT_SECONDS = 5
"""The event says nothing of time, so a change to its file this long before counts as the edit."""


class Cursor(Adapter):
    def handle(self, event: Json, meta: Json) -> Answer:
        agent = self.identify("cursor-vscode", event["conversation_id"])
        if event["hook_event_name"] == "postToolUse":
            return self.notices(agent)
        if event["hook_event_name"] == "afterFileEdit":
            edits = tuple(Edit(each["old_string"], each["new_string"]) for each in event["edits"])
            change = Change("edit", event["file_path"], edits=edits)
            self.guard.after(
                agent, Call(secrets.token_hex(8), "Write", (change,)), seconds=_EDIT_SECONDS
            )
        return Answer()

    def output(self, event: Json, answer: Answer) -> Json:
        return {"additional_context": answer.context}
