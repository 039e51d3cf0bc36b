"""Runs casgate's tools as one process. Only this and the guards know casgate's modules."""

from casgate.store.workspace import Workspace
from casgate.tools.tool import Caller, ToolCall
from casgate.tools.toolbox import Toolbox


class Server:
    def __init__(self, folder, store):
        self._workspace = Workspace.open([folder], store)
        self._toolbox = Toolbox()

    def ask(self, tool, **arguments):
        return self._toolbox.call(self._sent("audit", tool, arguments))

    def answer(self, calls, cancelled):
        """Yield each call with its reply. Those that can land as a group do so, as over HTTP."""
        sent = {call: self._sent(call.agent.name, call.tool, call.arguments) for call in calls}
        for call in cancelled:
            sent[call].cancel()
        group = [call for call in calls if call.tool in self._toolbox.grouping]
        if len(group) > 1:
            for index, reply in self._toolbox.call_together([sent.pop(call) for call in group]):
                yield group[index], reply()
        for call, each in sent.items():
            yield call, self._toolbox.call(each)

    def close(self):
        self._workspace.close()

    def _sent(self, agent, tool, arguments):
        return ToolCall(tool, arguments, Caller(self._workspace, agent, conversation=agent))
