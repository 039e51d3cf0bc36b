import json
import os
import random
import sqlite3
from contextlib import closing
from unicodedata import normalize

import pytest
from confined import confined
from harness import InProcess

from casgate.store.base.errors import GateError
from casgate.store.base.limits import MAX_FILE_BYTES
from casgate.store.read import matching, search
from casgate.store.read.matching import required_text


def found(gate, pattern, **arguments):
    matches = gate.ok("search_files", pattern=pattern, **arguments)["matches"]
    return [(each["path"], each["line"], each["text"]) for each in matches]


def pages(gate, pattern, **arguments):
    results = [gate.ok("search_files", pattern=pattern, **arguments)]
    while results[-1]["truncated"]:
        cursor = results[-1]["cursor"]
        assert cursor in results[-1].text
        results.append(gate.ok("search_files", pattern=pattern, cursor=cursor, **arguments))
    return results


def places(results):
    return [(each["path"], each["line"]) for page in results for each in page["matches"]]


def test_matches_come_with_their_paths_and_lines(gate):
    gate.put("a.py", "one\ntwo two\n")
    gate.put("sub/b.md", "Two\n\ntwo")
    expected = [("a.py", 2, "two two"), ("sub/b.md", 3, "two")]
    assert found(gate, "two") == expected
    assert found(gate, "two", glob="*.py") == found(gate, "two", path="a.py") == expected[:1]
    assert found(gate, "(?i)^two$", path="sub") == [("sub/b.md", 1, "Two"), expected[1]]
    assert found(gate, "^$") == [("sub/b.md", 2, "")]
    assert found(gate, r"one\s+two") == []
    result = gate.ok("search_files", pattern="two")
    a, b = (f"{each['path']} | version {each['version']}" for each in result["matches"])
    assert result.text.splitlines()[1:] == [a, " 2:two two", b, " 3:two"]
    assert (result["searched"], result["truncated"], result["skipped"]) == (2, False, [])


def test_context_shows_no_line_twice(gate):
    gate.put("a", "1\n2\nx3\n4\nx5\nx6\n7\n8\n9\n10\n11\nx12\n")
    result = gate.ok("search_files", pattern="x", context=2)
    assert [(m.get("before"), m["line"], m.get("after")) for m in result["matches"]] == [
        (["1", "2"], 3, ["4"]),
        (None, 5, None),
        (None, 6, ["7", "8"]),
        (["10", "11"], 12, None),
    ]
    assert result.text.splitlines()[2:6] == [" 1-1", " 2-2", " 3:x3", " 4-4"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_is_searched_however_it_was_saved(local, folder, ending):
    text = ending.join(["first", "", "un café", "last", ""])
    saved = {
        f"{codec}-{form}-{len(mark)}": (mark + normalize(form, text)).encode(codec)
        for form in ("NFC", "NFD")
        for codec, mark in [("utf-8", "")]
        + [(c, "\ufeff") for c in ("utf-8", "utf-16-le", "utf-16-be")]
    }
    for name, data in saved.items():
        (folder / name).write_bytes(data)
    for pattern in ("caf\u00e9$", "cafe\u0301$", "^un caf.$"):
        assert found(local, pattern) == [
            (name, 3, normalize(name[-5:-2], "un café")) for name in sorted(saved)
        ]
    assert found(local, "^first$") == [(name, 1, "first") for name in sorted(saved)]


def test_a_sign_that_composes_to_a_letter_is_found(gate):
    gate.put("a", "300 \u212a\n")
    assert found(gate, "300 \u212a") == found(gate, "300 K") == [("a", 1, "300 \u212a")]


@pytest.mark.linux
def test_what_was_skipped_is_reported(serve, folder):
    (folder / "binary").write_bytes(b"word\0")
    (folder / "latin").write_bytes(b"word caf\xe9")
    (folder / os.fsdecode(b"caf\xe9")).write_text("word")
    os.mkfifo(folder / "pipe")
    with open(folder / "huge", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    server = serve()
    result = server.ok("search_files", pattern="word")
    assert result["matches"] == []
    assert {each["path"]: each["reason"] for each in result["skipped"]} == {
        "binary": "binary",
        "caf\ufffd": "name not utf-8",
        "huge": "too large",
        "latin": "not utf-8",
        "pipe": "not a regular file",
    }
    assert "(pass `encoding`): latin" in result.text
    assert found(server, "café", encoding="windows-1252") == [("latin", 1, "word café")]
    assert server.ok("search_files", pattern="word", path="pipe")["skipped"]


def test_many_binary_files_do_not_hide_an_unreadable_one(local, folder, monkeypatch):
    for name in (*range(50), "locked"):
        (folder / str(name)).write_bytes(b"\0")
    opener = os.open

    def refusing(path, *rest, **options):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return opener(path, *rest, **options)

    monkeypatch.setattr(os, "open", refusing)
    result = local.ok("search_files", pattern="x")
    assert {"path": "locked", "reason": "unreadable"} in result["skipped"]
    assert len(result["skipped"]) + result["more_skipped"] == 51


def test_ignored_files_are_searched_only_on_request(gate):
    for name, content in {".gitignore": "build", "build/a": "word", "b": "word"}.items():
        gate.put(name, content)
    assert found(gate, "word") == [("b", 1, "word")]
    assert found(gate, "word", path="build") == found(gate, "word", path="build/a")
    assert found(gate, "word", ignored=True) == [("b", 1, "word"), ("build/a", 1, "word")]


@pytest.mark.posix
def test_nothing_out_of_reach_is_searched(connect, folder, tmp_path, portal):
    for name in ("beyond/a", "work/mine/a", "work/theirs/a", "work/mine/a.key", "work/.git/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("word")
    (folder / "mine/out").symlink_to(tmp_path / "beyond")
    (folder / "mine/link").symlink_to(tmp_path / "beyond/a")
    gate = connect([folder], folder / "mine/store.db", excludes=["*.key"])
    gate.read("mine/a")
    result = gate.ok("search_files", pattern="word")
    assert places([result]) == [("mine/a", 1), ("theirs/a", 1)]
    assert (result["searched"], result["skipped"]) == (2, [])
    narrow = InProcess(confined(gate.workspace, ["mine"], False), portal)
    assert found(narrow, "word") == [("mine/a", 1, "word")]
    assert gate.call("search_files", pattern="word", path="mine/link").error == "not_allowed"


@pytest.mark.posix
def test_a_folder_swapped_for_a_link_leaks_nothing(local, folder, tmp_path, monkeypatch):
    for place, text in ((folder / "sub", "plain"), (tmp_path / "beyond", "secret")):
        place.mkdir()
        (place / "a").write_text(text)
    backend = local.workspace.backend
    peek = backend.peek

    def swap_then_peek(paths):
        (folder / "sub").rename(folder / "was")
        (folder / "sub").symlink_to(tmp_path / "beyond")
        return peek(paths)

    monkeypatch.setattr(backend, "peek", swap_then_peek)
    assert found(local, "secret") == [] and (folder / "was").exists()


def test_neither_tool_stores_a_file_that_it_does_not_show(local, folder, store):
    (folder / "a").write_text("word")
    assert not found(local, "other") and local.ok("list_files")["entries"]
    with closing(sqlite3.connect(store)) as database:
        for table in ("blobs", "versions"):
            assert database.execute(f"SELECT COUNT(*) FROM {table}").fetchone() == (0,)


def test_a_pattern_that_would_backtrack_for_ever_returns(gate):
    gate.put("a", "a" * 1_000_000 + "!\n")
    assert found(gate, "(a+)+$") == []
    gate.put("a" * 200, "")
    assert found(gate, "a", glob="*a" * 40 + "b") == []


def test_a_bad_pattern_gets_a_clear_error_and_no_log(local, capfd):
    for pattern, cause in [
        ("call(", "unclosed group"),
        ("a(?=b)", "lookaround"),
        (r"(a)\1", "backreferences"),
        ("a\nb", "one line"),
        ("(a{1000}){1000}", "RE2"),
        ("\ud800", "pattern"),
        ("", "pattern"),
    ]:
        result = local.call("search_files", pattern=pattern)
        assert result.error == "invalid_arguments" and cause in result.text, pattern
    assert capfd.readouterr().err == ""


def test_a_long_line_is_shown_around_its_match(gate):
    gate.put("a", "é" * 100_000 + "needle" + "ü" * 100_000 + "\n" + "x" * 5000)
    (match,) = gate.ok("search_files", pattern="needle", context=1)["matches"]
    assert match["text"] == "…" + "é" * 75 + "needle" + "ü" * 219 + "…"
    assert match["after"] == ["x" * 300 + "…"]


@pytest.mark.parametrize("context", [0, 3, 1000])
def test_cut_results_say_so_and_go_on_by_cursor(gate, context):
    for name in "ab":
        gate.put(name, ("x" + '"\x01' * 200 + "\n") * 40)
    results = pages(gate, "x", limit=1000, context=context)
    assert places(results) == [(name, line) for name in "ab" for line in range(1, 41)]
    for page in results:
        assert len(page.text) <= 30_000 and len(json.dumps(page, ensure_ascii=False)) <= 30_000


def test_a_limit_that_is_just_met_cuts_nothing(gate):
    gate.put("a", "x\nx\n")
    assert [len(page["matches"]) for page in pages(gate, "x", limit=2)] == [2]
    assert [len(page["matches"]) for page in pages(gate, "x", limit=1)] == [1, 1]


def test_a_search_that_runs_out_of_time_goes_on_by_cursor(local, folder, monkeypatch):
    draw = random.Random(1)
    expected = []
    for name in ("a", "b/c", "b/d/e", "f"):
        lines = draw.choices(["", "x", "y" * 30, "yx"], k=30)
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\n".join(lines) + "\n")
        expected += [(name, n) for n, line in enumerate(lines, 1) if "x" in line or not line]
    monkeypatch.setattr(matching, "_STRIDE", 16)
    assert places(pages(local, "x|^$", limit=3)) == expected
    monkeypatch.setattr(search, "_SECONDS", -1)
    assert places(pages(local, "x|^$")) == expected


def test_every_match_holds_the_text_that_its_pattern_requires():
    draw = random.Random(2)
    pieces = r"a b ab é ( ) (?: (?i) (?s) | * + ? {0} {0,1} {2} { } [ab] []a] [^a] [[:alpha:]] [|(]"
    pieces += r" . ^ $ \. \( \| \\ \x61 \x{61} \141 \pL \p{Lu} \b \w \Q \E ] [ (?P<n>"
    texts = ["".join(draw.choices("aaabbAé.(|]{}\\", k=draw.randrange(7))) for _ in range(60)]
    checked = 0
    for _ in range(6000):
        pattern = "".join(draw.choices(pieces.split(), k=draw.randint(1, 6)))
        try:
            compiled = matching.Pattern(pattern)
        except GateError:
            continue
        if required := required_text(pattern):
            for text in filter(compiled.is_in, texts):
                assert all(each in text for each in required), (pattern, text)
                checked += 1
    assert checked > 1000
    assert required_text(r"def \w+_tests?\(") == ["def ", "_test", "("]


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        (r"f\(\) {", "f() {", "f()"),
        (r"a{,2}}", "a{,2}}", "aa}"),
        (r"\Qa.(\E+", "a.((", "ab("),
        (r"^[]&&~[-]+$", "]&~[-", "a"),
        (r"^[\w-]+$", "a-b", "é"),
        (r"\d", "1", "٣"),
        (r"\bx", "éx", "ax"),
        (r"\<\141\x62\>", "<ab>", "ab"),
        (r"(?i)(?P<n>É)(?P<n>\p{^Lu})", "é1", "e1"),
        (r"\Aa\z", "a", "ab"),
        (r"a\s+b|a[^x]b", "a b", "a\nb"),
    ],
)
def test_patterns_mean_what_they_mean_in_re2(local, folder, pattern, matches, misses):
    (folder / "a").write_bytes(f"{misses}\n{matches}\n".encode())
    assert [text for _, _, text in found(local, pattern)] == [matches]


@pytest.mark.parametrize("pattern", [r"\bab\b", "^ab|!$", "(?i)AB +ab"])
def test_a_cut_is_never_taken_for_the_end_of_a_word_or_line(local, folder, pattern):
    (folder / "a").write_bytes(b"cab!" * 3000 + b" ab ab!")
    ((_, _, text),) = found(local, pattern)
    assert text.endswith(" ab ab!")
