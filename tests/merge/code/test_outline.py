import pytest

from casgate.store.merge import syntax_error
from casgate.store.merge.outline import outline

OUTLINES = {
    "a.py": (
        "import os\n\n# A cart.\n@dataclass\nclass Cart:\n    # Items.\n    size: int = 0\n\n"
        "    @property\n    def total(self):\n        x = 'é'\n        return x\n",
        "Cart class 3 12, Cart.size field 6 7, Cart.total method 9 12",
    ),
    "a.ts": (
        "/** A cart. */\nexport class Cart {\n  @log()\n  total() {}\n}\n"
        "export const add = () => {\n  const x = 1;\n};\n"
        "describe('cart', () => {\n  it('adds', () => {});\n});\n",
        "Cart class 1 5, Cart.total method 3 4, add variable 6 8, "
        "cart test 9 11, cart.adds test 10 10",
    ),
    "a.jsx": ("function App() {\n  return <a />;\n}\n", "App function 1 3"),
    "a.tsx": (
        "interface P {\n  a: 1;\n}\nlet b = <a />;\n",
        "P type 1 3, P.a variable 2 2, b variable 4 4",
    ),
    "a.go": (
        "package a\n\ntype Cart struct {\n\tn int\n}\n\n"
        "// Total adds.\nfunc (c *Cart) Total() {\n}\n",
        "Cart type 3 5, Cart.n variable 4 4, Cart.Total method 7 9",
    ),
    "a.rs": (
        "use a;\nimpl<T> Cart<T> {\n    /// Adds.\n    #[inline]\n    fn total() {}\n}\n",
        "Cart impl 2 6, Cart.total method 3 5",
    ),
    "A.java": (
        "enum Cart {\n  A;\n  /** Adds. */\n  @Override\n  int total() {}\n}\n",
        "Cart type 1 6, Cart.A member 2 2, Cart.total method 3 5",
    ),
    "a.php": (
        "<?php\nclass Cart {\n  #[Pure]\n  function total() {}\n}\n",
        "Cart class 2 5, Cart.total method 3 4",
    ),
    "a.rb": (
        "class Cart\n  # Adds.\n  def total\n  end\nend\n",
        "Cart class 1 5, Cart.total method 2 4",
    ),
    "a.c": ("#ifndef A\n/* Adds. */\nint *total(void) {\n}\n#endif\n", "total function 2 4"),
    "a.cpp": (
        "template <class T>\nclass Cart {\n public:\n  int total() {}\n};\n",
        "Cart class 1 5, Cart.total method 4 4",
    ),
    "a.cs": (
        "namespace N {\n  class Cart {\n    [Pure]\n    int Total() {}\n  }\n}\n",
        "N module 1 6, N.Cart class 2 5, N.Cart.Total method 3 4",
    ),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("path", OUTLINES)
def test_an_outline_has_each_declaration_with_its_comments(path, ending):
    text, expected = OUTLINES[path]
    units = outline(path, text.replace("\n", ending))
    assert ", ".join(" ".join(map(str, unit[:4])) for unit in units) == expected


@pytest.mark.parametrize("path", OUTLINES)
def test_a_syntax_error_is_named_by_its_line(path):
    text = OUTLINES[path][0]
    assert syntax_error(path, text) is None
    assert syntax_error(path, text + ")\n") == text.count("\n") + 1


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_python_is_held_to_its_compiler():
    assert syntax_error("a.py", "x = 1\ndef f(a=1, b):\n    pass\n") == 2
    assert syntax_error("a.py", "x = '\\d'\nawait f()\n") is None


@pytest.mark.parametrize(
    ("path", "text"), [("a.xyz", "def f(:"), ("a.js", "f(;" * 10**6)], ids=["unknown", "huge"]
)
def test_other_files_have_no_outline_and_no_error(path, text):
    assert (outline(path, text), syntax_error(path, text)) == ([], None)
