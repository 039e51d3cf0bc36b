"""Texts that are fetched or stored together come out as they do one by one."""

import subprocess
import sys

import pytest

from casgate.store.base.git import repository_of

TEXTS = {"a.txt": b"a\n", "empty": b"", "two words": b"\0\n\n", "é.md": b"$Id$\nb", "c.bat": b"c\n"}


@pytest.mark.skipif(sys.platform == "win32", reason="nothing is fetched together there")
@pytest.mark.parametrize(
    ("attributes", "autocrlf", "left_out"),
    [
        ("* text=auto", "false", []),
        ("*.bat eol=crlf\n*.md ident", "input", ["c.bat", "é.md"]),
        ("", "true", list(TEXTS)),
    ],
)
def test_only_texts_that_git_would_not_convert_come_in_one_batch(
    tmp_path, attributes, autocrlf, left_out
):
    for name, text in (TEXTS | {".gitattributes": attributes.encode()}).items():
        (tmp_path / name).write_bytes(text)
    for words in ("init -q", f"config core.autocrlf {autocrlf}", "add ."):
        subprocess.run(["git", *words.split()], cwd=tmp_path, check=True, capture_output=True)
    repository = repository_of(str(tmp_path))
    tree = repository.run("write-tree").decode().strip()
    blobs = repository.blobs_at(tree, [str(tmp_path / name) for name in (*TEXTS, "missing")])
    assert blobs.pop(str(tmp_path / "missing")) is None
    assert repository.plain_texts(blobs) == {
        path: repository.checked_out(blob, path)
        for path, blob in blobs.items()
        if path.rpartition("/")[2] not in left_out
    }
    texts = {str(tmp_path / name): text for name, text in (TEXTS | {"crlf": b"a\r\n"}).items()}
    assert repository.store_plain_texts(texts, repository.git_dir) == {
        path: blob for path, blob in blobs.items() if path.rpartition("/")[2] not in left_out
    }
