"""Says for each language which nodes are units, what names them, and where order has no meaning."""

from ..table import Language
from .c import CPP, C
from .c_sharp import C_SHARP
from .go import GO, GO_TESTS
from .java import JAVA
from .javascript import JAVASCRIPT, TSX, TYPESCRIPT
from .php import PHP
from .python import PYTHON
from .ruby import RUBY
from .rust import RUST

LARGEST = 1_000_000  # characters; a longer text is not parsed

BY_EXTENSION = {
    extension: language
    for language, extensions in (
        (PYTHON, "py pyi pyw"),
        (JAVASCRIPT, "js mjs cjs jsx"),
        (TYPESCRIPT, "ts mts cts"),
        (TSX, "tsx"),
        (GO, "go"),
        (RUST, "rs"),
        (JAVA, "java"),
        (PHP, "php"),
        (RUBY, "rb rake gemspec"),
        (C, "c"),
        (CPP, "h cc cpp cxx hh hpp hxx"),
        (C_SHARP, "cs"),
    )
    for extension in extensions.split()
}


def language_of(path: str) -> Language | None:
    if path.endswith("_test.go"):
        return GO_TESTS
    _, dot, extension = path.rpartition(".")
    return BY_EXTENSION.get(extension.lower()) if dot else None
