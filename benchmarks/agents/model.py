"""A model API on loopback whose answers come from a script, one step at a time.

It speaks the streamed forms of Anthropic's, OpenAI's and Google's APIs. A request belongs to the
role that the last `[[role:NAME]]` in its prompts names, so a subagent is just another role.
"""

import itertools
import json
import queue
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE_SECONDS = 180
_ids = itertools.count(1)


class Role:
    """Plays the model in one context. `seconds` is how long the last tool call took."""

    def __init__(self, name):
        self.name, self.prompt = name, f"[[role:{name}]] Follow the script."
        self.requests, self.answers = queue.Queue(), queue.Queue()
        self.request = self.seconds = self._sent = None
        self._is_asked = False

    def wait(self):
        """Wait for the client's next request, and return what it has told the model since."""
        if not self._is_asked:
            self.request, arrived = self.requests.get(timeout=PATIENCE_SECONDS)
            self.seconds, self._is_asked = self._sent and arrived - self._sent, True
        backwards = reversed(_history(self.request))
        return _text_of(list(itertools.takewhile(lambda each: not _is_own(each), backwards))[::-1])

    def send(self, *calls):
        """Answer with (tool, input) pairs. With none, end the turn."""
        self.wait()
        self._is_asked, self._sent = False, time.perf_counter()
        self.answers.put(calls)


class Model:
    def __init__(self):
        self._roles = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._server.handle_error = lambda *_: None  # Clients are stopped in mid-request.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def role(self):
        name = f"r{next(_ids)}"
        return self._roles.setdefault(name, Role(name))

    def calls_for(self, body):
        history = _history(body)
        has_tools = body.get("tools") or any("tools" in item for item in history)
        prompts = json.dumps([_without_results(item) for item in history if not _is_own(item)])
        names = re.findall(r"\[\[role:(\w+)\]\]", prompts)
        if not (has_tools and names) or "format" in body.get("text", {}):
            return ()  # It is a side request, such as for a title.
        role = self._roles[names[-1]]
        role.requests.put((body, time.perf_counter()))
        return role.answers.get()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        dialects = {"messages": _anthropic, "responses": _openai, "streamGenerateContent": _google}
        if not (dialect := dialects.get(re.split("[/:]", self.path.partition("?")[0])[-1])):
            self.send_error(404)
            return
        stream = "".join(
            f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event)}\n\n"
            for event in dialect(body, self.server.model.calls_for(body))
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(stream)))
        self.end_headers()
        self.wfile.write(stream)


def _history(body):
    return body.get("messages") or body.get("input") or body.get("contents") or []


def _is_own(item):
    is_call = item.get("type") in ("function_call", "custom_tool_call")
    return is_call or item.get("role") in ("assistant", "model")


def _without_results(item):
    """A tool may print the prompts of other roles, as `casgate status` does."""
    if isinstance(item, list):
        return list(map(_without_results, item))
    if not isinstance(item, dict):
        return item
    if "functionResponse" in item or str(item.get("type")).endswith(("call_output", "tool_result")):
        return None
    return {key: _without_results(value) for key, value in item.items()}


def _text_of(told):
    if isinstance(told, list):
        return "\n".join(filter(None, map(_text_of, told)))
    if isinstance(told, dict):
        keys = ("content", "text", "output", "parts", "functionResponse", "response", "error")
        return _text_of([told[key] for key in keys if key in told])
    return told if isinstance(told, str) else ""


def _anthropic(body, calls):
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": message | {"model": body["model"], "usage": usage}}
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for tool, arguments in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _openai(_, calls):
    response = {"id": f"resp_{next(_ids)}"}
    yield {"type": "response.created", "response": response}
    done = {"role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    items = [_openai_call(*call) for call in calls] or [done | {"type": "message"}]
    for index, item in enumerate(items):
        event = {"output_index": index, "item": item}
        if item["type"] == "function_call" and "namespace" not in item:  # OpenCode needs this.
            yield event | {"type": "response.output_item.added"}
        yield event | {"type": "response.output_item.done"}
    usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _openai_call(tool, arguments):
    namespace, _, name = tool.rpartition(".")
    item = {"call_id": f"call_{next(_ids)}", "name": name}
    item |= (
        {"namespace": namespace} if namespace else {"id": f"fc_{next(_ids)}", "status": "completed"}
    )
    if isinstance(arguments, str):
        return item | {"type": "custom_tool_call", "input": arguments}
    return item | {"type": "function_call", "arguments": json.dumps(arguments)}


def _google(_, calls):
    parts = [{"functionCall": {"name": tool, "args": args}} for tool, args in calls]
    content = {"role": "model", "parts": parts or [{"text": "Done."}]}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}]}
