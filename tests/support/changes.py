"""Shorthands for the changes of a commit."""


def commit(gate, *changes, **more):
    return gate.call("commit_changes", changes=list(changes), **more)


def write(path, content, version="new", **more):
    return {"action": "write", "path": path, "content": content, "expected_version": version} | more


def edit(path, old, new, version=None):
    edits = [{"old_text": old, "new_text": new}]
    return {"action": "edit", "path": path, "edits": edits, "expected_version": version}


def append(path, content, version=None):
    return {"action": "append", "path": path, "content": content, "expected_version": version}


def move(source, destination, version=None):
    return {
        "action": "move",
        "source": source,
        "destination": destination,
        "expected_version": version,
    }


def delete(path, version=None):
    return {"action": "delete", "path": path, "expected_version": version}


def held(gate, path):
    return gate.call("read_file", path=path, max_chars=10**8).get("content")
