import random
import subprocess

import pytest

from casgate.store.merge import merge


@pytest.mark.parametrize(
    ("path", "is_prose"),
    [
        ("notes.txt", True),
        ("logs/build.LOG", True),
        ("TODO", True),
        ("constraints/2027/notes.txt", True),
        ("requirements-dev.txt", False),
        ("requirements/dev.txt", False),
        ("src/CMakeLists.txt", False),
        ("Makefile", False),
        ("a.sh", False),
    ],
)
def test_only_prose_joins_two_additions(path, is_prose):
    text = merge(path, "a\n", "a\nb==1\n", "a\nb==2\n").text
    assert text == ("a\nb==1\nb==2\n" if is_prose else None)


@pytest.mark.parametrize(("current", "yours"), [("\nNew\n", "more\n"), ("new\n", "  more\n")])
def test_prose_that_continues_the_text_above_is_not_put_below_an_addition(current, yours):
    assert merge("a.txt", "a\n", "a\n" + current, "a\n" + yours).text is None


@pytest.mark.parametrize("path", ["a.kt", "a.txt"])
def test_an_edit_does_not_land_on_a_look_alike_that_could_slide(path):
    base = "top\n\n@a\n@b\nfun old()\n"
    current = base.replace("@a", "@a\n@b\nfun new()\n\n@a")
    assert merge(path, base, current, base.replace("@a", "@admin\n@a")).text is None


def test_an_edit_does_not_choose_between_a_renamed_record_and_its_copy():
    base, current = "[a]\nx\ny\nz\n", "[b]\nx\ny\nz\n[c]\nx\ny\nz\n"
    assert merge("a.kt", base, current, base.replace("z", "Z")).text is None


def test_unknown_text_merges_only_as_git_does(tmp_path):
    rng, merged = random.Random(1), 0

    def some_lines(most):
        words = (
            rng.choice(["", "}", *[str(rng.random())] * 5]) for _ in range(rng.randint(0, most))
        )
        return [word + "\n" for word in words]

    def edited(lines):
        lines, at, size = list(lines), rng.randrange(len(lines)), rng.randrange(3)
        taken, lines[at : at + size] = lines[at : at + size], some_lines(2)
        at = rng.randrange(len(lines) + 1)
        return "".join(lines[:at] + taken * rng.randrange(2) + lines[at:])

    for _ in range(300):
        lines = [*some_lines(12), "a\n", *some_lines(12)]
        texts = {"current": edited(lines), "base": "".join(lines), "yours": edited(lines)}
        text = merge("a.kt", texts["base"], texts["current"], texts["yours"]).text
        if text is not None:
            for name, each in texts.items():
                (tmp_path / name).write_bytes(each.encode())
            git = subprocess.run(
                ["git", "merge-file", "-p", *texts], cwd=tmp_path, capture_output=True
            )
            assert (git.returncode, git.stdout.decode()) == (0, text)
            merged += 1
    assert merged > 100
