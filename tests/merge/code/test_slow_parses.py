"""A text on which one step of the parser would take minutes is given up."""

import threading

import pytest

from casgate.store.hooks.shell import read_command
from casgate.store.merge import merge, syntax_error
from casgate.store.merge.outline import outline

TAGS = "a" + "<a>" * 100_000
FUNCTIONS = "".join(f"function f{n}() {{ return <a>{n}</a>; }}\n" for n in range(1000))


@pytest.mark.parametrize("job", [syntax_error, outline])
def test_unclosed_tags_are_given_up_and_the_next_file_is_parsed(job):
    assert not job("a.tsx", "function f() {}\n" + TAGS)
    assert job("a.tsx", FUNCTIONS + "}")


def test_unclosed_tags_are_merged_by_lines():
    base, current, yours, both = (
        f"a({a})\nb()\nc({c})\n{TAGS}" for a, c in ("11", "21", "12", "22")
    )
    assert merge("a.tsx", base, current, yours).text == both


def test_unclosed_tags_that_one_side_adds_to_a_parsed_file_are_merged_by_lines():
    base = "a(1)\nb()\n" + FUNCTIONS
    current = base.replace("a(1)", "a(2)")
    assert merge("a.tsx", base, current, base + TAGS).text == current + TAGS


def test_a_parse_that_is_cut_short_needs_no_deep_stack():
    found = []
    thread = threading.Thread(target=lambda: found.append(syntax_error("a.tsx", TAGS)))
    usual = threading.stack_size(512 * 1024)
    thread.start()
    thread.join()
    threading.stack_size(usual)
    assert found == [None]


def test_an_endless_pipeline_is_followed_afterwards(tmp_path):
    command = read_command("echo > f; " + "a | " * 100_000, str(tmp_path))
    assert command.open_ended and not command.overwrites
    long = read_command(f"cat > f <<'E'\n{FUNCTIONS}E", str(tmp_path))
    assert list(long.overwrites.values()) == [FUNCTIONS]
