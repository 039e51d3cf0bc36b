"""How each client is started, and what its built-in tools take, as (tool, input) pairs."""

import json
import os
from pathlib import Path


def _installed(pattern, folder="node_modules"):
    """Of several builds, the one with the shortest name is the usual one."""
    found = Path(os.environ["CASGATE_CLIENTS"], folder).glob(pattern)
    return min(found, key=lambda path: len(str(path)))


class ClaudeCode:
    name, agent = "claude-code", "claude-code/"
    hooks_file = ".claude/settings.json"
    ending = ()
    """A subagent ends with these calls."""

    def command(self, allow="Read,Write,Edit,NotebookEdit,Bash,Agent,mcp__casgate", resume=False):
        options = [
            "--permission-mode",
            "default",
            "--allowedTools",
            allow,
            *["--continue"] * resume,
        ]
        program = _installed("@anthropic-ai/claude-code-*/claude")
        return [program, *options, "--output-format", "stream-json", "--verbose", "-p"]

    def read(self, path):
        return "Read", {"file_path": str(path)}

    def page(self, path, first, last):
        return "Read", {"file_path": str(path), "offset": first, "limit": last - first + 1}

    def write(self, path, text):
        return "Write", {"file_path": str(path), "content": text}

    def edit(self, path, old, new):
        return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}

    def shell(self, command):
        return "Bash", {"command": command}

    def casgate(self, tool, **arguments):
        return f"mcp__casgate__{tool}", arguments

    def spawn(self, role):
        task = {"description": "work", "prompt": role.prompt, "run_in_background": False}
        return "Agent", task | {"subagent_type": "general-purpose"}


class Codex:
    name, agent = "codex", "codex-mcp-client/"
    hooks_file = ".codex/hooks.json"
    ending = ()

    def command(self, sandbox="workspace-write", options=(), resume=False):
        program = _installed("@openai/codex-*/vendor/*/bin/codex")
        # Its sandbox would leave an empty `.git` in the machine's own /tmp.
        options = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true", *options]
        options += ["resume", "--last"] * resume
        # Nobody is there to review the hooks.
        return [program, "exec", "--sandbox", sandbox, "--dangerously-bypass-hook-trust", *options]

    def read(self, path):
        return self.shell(f"cat {path}")

    def page(self, path, first, last):
        return self.shell(f"nl -ba {path} | sed -n '{first},{last}p'")

    def write(self, path, text):
        return self.patch(f"*** Add File: {path}\n{_marked('+', text)}")

    def edit(self, path, old, new):
        return self.patch(f"*** Update File: {path}\n@@\n{_marked('-', old)}{_marked('+', new)}")

    def patch(self, body):
        return self._script("apply_patch", f"*** Begin Patch\n{body}*** End Patch\n")

    def shell(self, command, **more):
        settings = {"login": False, "yield_time_ms": 30_000, **more}
        return self._script("exec_command", {"cmd": command, **settings})

    def casgate(self, tool, **arguments):
        return self._script(f"mcp__casgate__{tool}", arguments)

    def spawn(self, role):
        task = {"task_name": role.name, "message": role.prompt, "fork_turns": "none"}
        return "collaboration.spawn_agent", task

    def _script(self, tool, argument):
        """Codex's default models call their tools from JavaScript."""
        return "functions.exec", f"text(await tools.{tool}({json.dumps(argument)}))"


class Gemini:
    name, agent = "gemini", "gemini-cli-mcp-client/"
    hooks_file = ".gemini/settings.json"
    ending = (("complete_task", {"result": {"response": "Done."}}),)

    def command(self, resume=False):
        program = [os.environ["CASGATE_NODE"], _installed("@google/gemini-cli/bundle/gemini.js")]
        program += ["--resume", "latest"] * resume
        return [*program, "--skip-trust", "--approval-mode", "yolo", "-m", "gemini-2.5-pro", "-p"]

    def read(self, path):
        return "read_file", {"file_path": str(path)}

    def page(self, path, first, last):
        return "read_file", {"file_path": str(path), "start_line": first, "end_line": last}

    def write(self, path, text):
        return "write_file", {"file_path": str(path), "content": text}

    def edit(self, path, old, new):
        change = {"instruction": "edit", "old_string": old, "new_string": new}
        return "replace", {"file_path": str(path), **change}

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def casgate(self, tool, **arguments):
        return f"mcp_casgate_{tool}", arguments

    def spawn(self, role):
        return "invoke_agent", {"agent_name": "generalist", "prompt": role.prompt}


class OpenCode:
    name, agent = "opencode", "opencode/"
    ending = ()

    def command(self, model="anthropic/claude-sonnet-4-5", resume=False):
        """With the model `openai/gpt-5`, it has `apply_patch` in place of `write` and `edit`."""
        program = _installed("opencode-linux-*/bin/opencode", "more/node_modules")
        return [program, "run", *["--continue"] * resume, "--model", model]

    def read(self, path):
        return "read", {"filePath": str(path)}

    def page(self, path, first, last):
        return "read", {"filePath": str(path), "offset": first, "limit": last - first + 1}

    def write(self, path, text):
        return "write", {"filePath": str(path), "content": text}

    def edit(self, path, old, new):
        return "edit", {"filePath": str(path), "oldString": old, "newString": new}

    def patch(self, body):
        return "apply_patch", {"patchText": f"*** Begin Patch\n{body}*** End Patch\n"}

    def shell(self, command, **more):
        return "bash", {"command": command, **more}

    def casgate(self, tool, **arguments):
        return f"casgate_{tool}", arguments

    def spawn(self, role):
        return "task", {"description": "work", "prompt": role.prompt, "subagent_type": "general"}


class Pi:
    """It has no subagents."""

    name, agent = "pi", "pi/"

    def command(self, options=(), resume=False):
        # It needs a newer Node than Debian's, so Bun runs it.
        parts = ("@oven/bun-linux-*/bin/bun", "@earendil-works/pi-coding-agent/dist/bundle/cli.js")
        program = [_installed(each, "more/node_modules") for each in parts]
        options = [*options, *["--continue"] * resume]
        return [*program, *options, "--model", "anthropic/claude-sonnet-4-5", "-p"]

    def read(self, path):
        return "read", {"path": str(path)}

    def page(self, path, first, last):
        return "read", {"path": str(path), "offset": first, "limit": last - first + 1}

    def write(self, path, text):
        return "write", {"path": str(path), "content": text}

    def edit(self, path, old, new):
        return "edit", {"path": str(path), "edits": [{"oldText": old, "newText": new}]}

    def shell(self, command):
        return "bash", {"command": command}

    def casgate(self, tool, **arguments):
        return f"mcp__casgate__{tool}", arguments


def _marked(mark, text):
    return "".join(f"{mark}{line}\n" for line in text.splitlines())


CLAUDE_CODE, CODEX, GEMINI = CLIENTS = (ClaudeCode(), Codex(), Gemini())
OPENCODE, PI = WITH_PLUGINS = (OpenCode(), Pi())
EVERY_CLIENT = (*CLIENTS, *WITH_PLUGINS)
