"""Generates the project of the scripted day: three packages, with tests, docs and scripts."""

import json

AREAS = ("api", "billing", "search")
MODULES = 12

_SCRIPTS = {
    # It changes only layout, and only in files that need it.
    "fmt.py": r"""import pathlib, re, sys
for top in map(pathlib.Path, sys.argv[1:]):
    for file in sorted(top.rglob("*.py")) if top.is_dir() else [top]:
        old = file.read_text()
        if (new := re.sub(r",(?=\S)", ", ", old).replace("'", '"')) != old:
            file.write_text(new)
""",
    # A suite takes a few seconds. With --update it rewrites its snapshot in the middle of them.
    "test.py": r"""import pathlib, sys, time
area = pathlib.Path(sys.argv[1])
for file in area.rglob("*.py"):
    compile(file.read_text(), str(file), "exec")
time.sleep(1.5)
if "--update" in sys.argv:
    names = sorted(file.stem for file in area.glob("*.py"))
    (area / "tests/snapshot.txt").write_text("".join(f"{name}: ok\n" for name in names))
time.sleep(1.5)
print("passed")
""",
    "build.py": r"""import pathlib, re, sys, time
area = pathlib.Path(sys.argv[1])
source = "".join(file.read_text() for file in sorted(area.glob("*.py")))
time.sleep(2.2)
(area / "dist").mkdir(exist_ok=True)
names = "".join(f"- {name}\n" for name in re.findall(r"^def (\w+)", source, re.M))
(area / "dist/names.txt").write_text(names)
(area / "docs/reference.md").write_text(f"# Reference\n\n{names}")
""",
}


def module(n, functions=8):
    body = "".join(
        f"\n\ndef step_{n}_{k}(order):\n"
        f'    total = fetch_{k}(order, "field_{n}_{k}")\n'
        f"    return round(total * {n + 2}.{k}5, 2)\n"
        for k in range(functions)
    )
    return f'"""Part {n} of the shop."""\n\nLIMIT_{n} = {100 + n}\n{body}'


def generate(top):
    files = {f"scripts/{name}": text for name, text in _SCRIPTS.items()}
    files[".gitignore"] = "dist/\n*.log\n__pycache__/\n"
    files["CHANGELOG.md"] = "# Changelog\n" + "".join(f"\n## In {area}\n" for area in AREAS)
    for area in AREAS:
        for n in range(MODULES):
            files[f"{area}/part{n}.py"] = module(n)
            files[f"{area}/tests/test_part{n}.py"] = f"def test_{n}():\n    assert {n} < 100\n"
            files[f"{area}/old{n}/helper.py"] = f"def helper_{n}():\n    return {n}\n"
            files[f"{area}/tests/order{n}.json"] = json.dumps({"id": n}, indent=2) + "\n"
        files[f"{area}/large.py"] = module(99, 90)
        files[f"{area}/settings.json"] = json.dumps({"name": area, "last": 0}, indent=2) + "\n"
        files[f"{area}/tests/snapshot.txt"] = "none\n"
        files[f"{area}/docs/reference.md"] = "# Reference\n"
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
