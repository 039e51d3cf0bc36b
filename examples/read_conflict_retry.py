from tempfile import TemporaryDirectory

from casgate.client import Client, Conflict, Stdio

with TemporaryDirectory() as folder, TemporaryDirectory() as store:
    server = Stdio(folder, store=f"{store}/versions.db")
    with Client(server, agent="planner") as planner, Client(server, agent="tester") as tester:
        planner.write("todo.md", "- plan\n", "new")
        seen = planner.read("todo.md")
        tester.append("todo.md", "- test\n")  # Now what the planner has seen is stale.
        try:
            planner.write("todo.md", seen.content + "- ship\n", seen.version)
        except Conflict as conflict:
            print(f"Refused: {conflict.changed_by} wrote first.")
            seen = planner.read("todo.md")
            planner.write("todo.md", seen.content + "- ship\n", seen.version)
        print(planner.read("todo.md").content, end="")  # All three lines.
