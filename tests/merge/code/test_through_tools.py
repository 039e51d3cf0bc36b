import threading

from faults import intercepted

from casgate.tools.tool import Caller
from casgate.tools.toolbox import Toolbox


async def test_two_new_functions_merge_off_the_event_loop(connect, folder):
    base, threads = "function a() {\n}\n", set()
    (folder / "a.js").write_bytes(base.encode())
    toolbox, caller = Toolbox(own_loop=True), Caller(connect([folder]).workspace, "tester")
    version = (await toolbox.call("read_file", {"path": "a.js"}, caller)).data["version"]
    (folder / "a.js").write_bytes(f"{base}\nfunction b() {{\n}}\n".encode())
    write = {"path": "a.js", "content": base + "\nfunction c() {\n}\n", "merge": True}
    with intercepted(lambda name, _: name == "fsync" and threads.add(threading.get_ident())):
        reply = await toolbox.call(
            "write_file_if_version", write | {"expected_version": version}, caller
        )
    assert not reply.is_error
    assert (folder / "a.js").read_bytes().decode().split()[1::4] == ["a()", "b()", "c()"]
    assert threads
    assert threading.get_ident() not in threads
