"""A share is made of whole lines that somebody wrote, also after a formatter."""

import ast
import random
import re

import pytest
import repositories

from casgate.store.base.names import Whose

git = repositories.git
AGENTS = ("ann", "bob", "carl")


def formatted(text):
    """Tidy as a formatter would: spaces, quotes, and one argument a line in a long call."""
    text = re.sub(r"\( +|(?<=\S) +\)", lambda found: found[0].strip(), text).replace("'", '"')
    long_call = r"(?m)^(    \w+ = call\()(\w+, \w+, \w+)\)$"
    return re.sub(long_call, lambda m: f"{m[1]}\n        {m[2]},\n    )", text)


def share(local, *names):
    changes, left_out = local.workspace.git.changes(local.workspace.roots[0], Whose(names))
    return None if left_out else changes[0].new.decode() if changes else ""


def calls(text):
    nodes = (each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Assign))
    return {each.targets[0].id: ast.unparse(each.value) for each in nodes}


@pytest.mark.parametrize("seed", range(3))
def test_each_gets_its_own_edits_whoever_formats_and_whatever_is_committed(
    local, git, folder, seed
):
    draw, file, root = random.Random(seed), folder / "m.py", local.workspace.roots[0]
    start = "def f():\n" + "".join(f"    v{n} = call( 'old' )\n" for n in range(12))
    git.save(m_py=start)
    written, committed = set(start.splitlines()), calls(start)
    pending = {agent: {} for agent in AGENTS}
    for number in draw.sample(range(12), 9):
        agent, new = draw.choice(AGENTS), draw.choice(["call( a )", "call( a, b, c )"])
        local.put(
            "m.py", re.sub(rf"v{number} = .*", f"v{number} = {new}", file.read_text()), agent=agent
        )
        pending[agent][f"v{number}"] = ast.unparse(ast.parse(new))
        written |= set(file.read_text().splitlines())
        if draw.random() < 0.3 and (tidy := formatted(file.read_text())) != file.read_text():
            local.put("m.py", tidy, agent=draw.choice(AGENTS))
            written |= set(tidy.splitlines())
        for name in filter(pending.get, AGENTS):
            text = share(local, name)
            # After a commit of an unformatted share, neighbours may have to go together.
            if text is None and committed != calls(start):
                continue
            assert set(text.splitlines()) <= written and calls(text) == committed | pending[name]
        if draw.random() < 0.2 and share(local, agent):
            local.workspace.git.commit(root, agent, "x")
            committed, pending[agent] = committed | pending[agent], {}


@pytest.mark.parametrize(
    ("first", "second", "is_layout"),
    [
        ("x = str( n )\n", "x = str(n)\n", True),
        ("x = f(a, 'b')\n", 'x = f(\n    a,\n    "b",\n)\n', True),
        ("x = (a + b) * c\n", "x = a + b * c\n", False),
        ("x = 'a b'\n", "x = 'ab'\n", False),
        ("x = (a,)\n", "x = (a)\n", False),
        ("    x = 2\n", "x = 2\n", False),
        ("x = 2\n", "x = 2\r\n", False),
    ],
)
def test_only_a_change_of_layout_takes_no_ownership(local, git, first, second, is_layout):
    top = "if y:\n    z = 0\n"
    git.save(m_py=top + "x = 1\n")
    local.put("m.py", top + first, agent="ann")
    local.put("m.py", top + second, agent="bob", newline="exact")
    assert share(local, "ann") == top + (second if is_layout else first)
    assert share(local, "bob") == ("" if is_layout else None)
    assert share(local, "ann", "bob") == top + second


def test_the_maker_of_a_file_goes_on_after_anothers_edit(local, git):
    git.save(other="x\n")
    local.put("a.cfg", "1\n2\n3\n4\n", agent="ann")
    local.edit("a.cfg", "1", "one", agent="bob"), local.edit("a.cfg", "4", "four", agent="ann")
    assert (share(local, "ann"), share(local, "bob")) == ("1\n2\n3\nfour\n", None)


@pytest.mark.posix
def test_owners_are_named_without_running_a_filter(local, git, folder):
    git.save(a_cfg="1\n2\n", old="x\n", **{".gitattributes": "*.cfg filter=spy\n"})
    for key in ("clean", "smudge"):
        git("config", f"filter.spy.{key}", "touch ran; cat")
    local.edit("a.cfg", "1", "3", agent="ann"), local.edit("a.cfg", "2", "4", agent="bob")
    local.ok("move_file", source="old", destination="d/new", agent="carl")
    (folder / "saved").write_text("x\n")
    workspace = local.workspace

    def owners(*names):
        found = workspace.git.owners(list(map(workspace.resolve, names)))
        return {workspace.show(path): [o.name for o in each] for path, each in found.items()}

    moved = {"old": ["carl"], "d/new": ["carl"]}
    assert owners(".") == {"a.cfg": ["ann", "bob"], "saved": ["outside"]} | moved
    assert owners("d") == moved and not (folder / "ran").exists()


def test_a_removal_beside_anothers_addition_stays_the_removers(local, git):
    git.save(a_cfg="a\nb\nc\n")
    (
        local.put("a.cfg", "a\nb\nnew\nc\n", agent="ann"),
        local.put("a.cfg", "a\nnew\nc\n", agent="bob"),
    )
    assert (share(local, "ann"), share(local, "bob")) == ("a\nb\nnew\nc\n", "a\nc\n")


def test_a_removal_stays_its_authors_when_another_adds_the_like_in_its_place(local, git):
    def text(*names):
        return "\n\n".join(f"def {name}():\n    x = {name!r}\n    return x\n" for name in names)

    git.save(m_py=text("a", "b", "c"))
    local.put("m.py", text("a", "c"), agent="ann")
    local.put("m.py", text("a", "new", "c"), agent="bob")
    assert share(local, "ann") == text("a", "c")
    assert share(local, "bob") in (text("a", "b", "new", "c"), text("a", "new", "b", "c"))
