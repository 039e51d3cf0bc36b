# ruff: noqa: E501
"""Holds the merge of source code to the rules in docs/merging.md.

A case is a file's name and one text, in which `«base¦current¦yours¦merged»` marks each change. A
case that must clash leaves out the merged text. Where one side changed nothing, so may any other.
"""

import re

import pytest

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge, undone

LOOKALIKE = "    record = load_the_record(request, strict=True)\n    check(record)\n"

MERGES = {
    "imports go first": ("a.go", 'package a\n\nimport "a"\n«¦\nfunc F() {}\n¦import "b"\n¦import "b"\n\nfunc F() {}\n»'),
    "one module twice": ("a.py", "import a\n«¦from t import A\n¦from t import B\n¦from t import A\nfrom t import B\n»"),
    "imported names": ("a.py", "from t import A«¦, B¦, C¦, B, C»\n"),
    "continued imports": ("a.py", "from t import A, \\\n    B«¦, C¦, D¦, C, D»\n"),
    "same import elsewhere": ("a.py", "«¦import z\n¦»import a\n«¦¦import z\n¦»x = «1¦1¦2»\n"),
    "__all__": ("a.py", '__all__ = ["a"«¦, "b"¦, "c"¦, "b", "c"»]\n'),
    "fields": ("a.py", "class A:\n    a: int\n«¦    b: int = 1\n¦    c: int = 2\n¦    b: int = 1\n    c: int = 2\n»"),
    "pass": ("a.py", "class A:\n    «pass¦def f(s): ...¦def g(s): ...¦def f(s): ...\n    def g(s): ...»\n"),
    "properties": ("a.cs", "class A {\n«¦  int B { get; }\n¦  void C() {}\n¦  int B { get; }\n  void C() {}\n»}\n"),
    "an emptied class": ("a.js", "class A {\n«  f() {}\n¦¦  f() {}\n»«  g() {}\n¦  g() {}\n¦»}\n"),
    "routes inside two tests": ("a.py", "«¦def a():\n    @get('/')\n    def f(): ...\n¦»x = 1\n«¦¦def b():\n    @get('/')\n    def f(): ...\n»"),
    "nested routes": ("a.py", "def make():\n    app = A()\n«¦    def f(): ...\n¦    def g(): ...\n¦    def f(): ...\n    def g(): ...\n»    return app\n"),
    "doc and signature": ("a.js", "/** «Old¦New¦Old». */\nfunction f(«¦¦a») {\n}\n"),
    "decorator and signature": ("a.py", "«¦@cache\n¦»def f(«¦¦a»):\n    pass\n"),
    "neighbouring statements": ("a.c", "void f() {\n  a(«1¦2¦1»);\n  b(«1¦1¦2»);\n}\n"),
    "above an edited statement": ("a.py", "«¦lock()\n¦»save(record«¦, 1¦»)\nz()\nx = «1¦1¦2»\n"),
    "more of the same": ("a.py", "def f():\n    a()\n«¦    c()\n¦    b()\n    c()\n¦    b()\n    c()\n»"),
    "move and edit": ("a.rb", "«def a\n  1\nend\n\n¦¦def a\n  2\nend\n\n¦»def b\nend\n\ndef c\nend\n«¦\ndef a\n  1\nend\n¦¦\ndef a\n  2\nend\n»"),
    "rename and edit": ("a.py", f"def «f¦g¦f»(request):\n{LOOKALIKE}    save(«1¦1¦2»)\n"),
    "overload and edit": ("A.java", "class A {\n«¦  void f(int a) {\n    g(1);\n  }\n¦»  void f() {\n    g(«1¦1¦2»);\n  }\n}\n"),
    "both only reformat": ("a.js", "f(«'a'¦\"a\"¦'a'»);\ng();\nh(« ¦ ¦»1);\n"),
    "keys with values keep their order": ("a.js", "x = { a: 1«¦, c: 3¦, b: 2¦, c: 3, b: 2» };\n"),
    "keys without a last comma": ("a.js", "x = {\n  a: 1«¦,\n  b: 2¦,\n  c: 3¦,\n  b: 2,\n  c: 3»\n};\n"),
    "commented keys": ("a.py", "x = {\n«¦    'b': 2,  # b\n¦    'c': 3,  # c\n¦    'b': 2,  # b\n    'c': 3,  # c\n»}\n"),
    "an empty object": ("a.ts", "const x = {«¦ a: 1 ¦ b: 2 ¦ a: 1, b: 2 »};\n"),
    "an empty class": ("a.php", "<?php\nclass A {\n«¦  const B = 'b';\n¦  public $c;\n¦  const B = 'b';\n  public $c;\n»}\n"),
    "props": ("a.tsx", "function A() {\n  const { a«¦, b¦, c¦, b, c» } = use();\n  return <a />;\n}\n"),
    "use lists": ("a.rs", "use a::{b«¦, c¦, d¦, c, d»};\n"),
    "two impl blocks": ("a.rs", "struct A;\n«¦impl A { fn f() {} }\n¦impl A { fn g() {} }\n¦impl A { fn f() {} }\nimpl A { fn g() {} }\n»"),
    "attributes": ("a.rs", "«¦#[cfg(test)]\n\n¦fn g() {}\n¦fn g() {}\n#[cfg(test)]\n\n»fn f() {}\n"),
    "methods of an enum": ("A.java", "enum A {\n  B«¦,\n  C¦»;\n  void f() {}\n«¦  void g() {}\n¦  void h() {}\n¦  void g() {}\n  void h() {}\n»}\n"),
    "test rows": ("a_test.go", 'package a\nvar t = []T{\n«¦\t{name: "a"},\n¦\t{name: "b"},\n¦\t{name: "a"},\n\t{name: "b"},\n»}\n'),
    "specs": ("a.rb", "describe A do\n  it 'a' do\n  end\n«¦  it 'b' do\n  end\n¦  it 'c' do\n  end\n¦  it 'b' do\n  end\n  it 'c' do\n  end\n»end\n"),
    "above a new private": ("a.rb", "class A\n«¦¦  def g; end\n»  def f; end\n«¦  private\n  def h; end\n¦»end\n"),
    "under a condition": ("a.rb", "if a\n  def e; end\n«¦  def f; end\n¦  def g; end\n¦  def f; end\n  def g; end\n»else\n  b(«1¦2¦1»)\n  c(«1¦1¦2»)\nend\n"),
    "above the data": ("a.rb", "«¦def f; end\n¦def g; end\n¦def f; end\ndef g; end\n»z\n__END__\ndata\n"),
    "behind a guard": ("a.h", "#ifndef A\n#define A\n«¦int f();\n¦int g();\n¦int f();\nint g();\n»#endif\n"),
    "members": ("a.cpp", "class A {\npublic:\n«¦  void f();\n¦  void g();\n¦  void f();\n  void g();\n»};\n"),
    "a lifetime of its own": ("a.rs", "impl A {\n    fn f«<'a>¦¦<'a>»(x: &«'a ¦¦'a »u8) {}\n    fn h() {}\n«¦¦    fn g<'a>(y: &'a u8) {}\n»}\n"),
    "a builtin with a parameter's name": ("a.py", "def f(«id¦key¦id»):\n    return «id¦key¦id»\nx = id(1)\n«¦¦def g(o):\n    return id(o)\n»"),
    "a parameter and a closure's": ("a.js", "function f(«¦v¦») {\n  a();\n  b();\n«¦¦  xs.map(v => v);\n»}\n"),
    "a method with an import's name": ("a.py", "import json\nclass A:\n    x = 1\n«¦    def json(self): ...\n¦    def b(self): return json.x\n¦    def json(self): ...\n    def b(self): return json.x\n»"),
    "both make it async": ("a.js", "«¦async ¦async ¦async »function f() {\n  a();\n«¦  await b();\n¦»  c();\n  d();\n«¦¦  await e();\n»}\n"),
    "two sections": ("a.ts", "a();\n«¦\n// One\n\nclass B {}\n¦\n// Two\n\nclass C {}\n¦\n// One\n\nclass B {}\n\n// Two\n\nclass C {}\n»"),
    "beside a name that is imported elsewhere": ("a.ts", "import {\n  A,\n«  B,\n¦¦  B,\n»«¦¦  C,\n»} from 'a';\n«¦import { B } from 'b';\n¦»"),
    "beside a wrapped statement": ("a.js", "«f(a);¦f(\n  a\n);¦f(a);»\n«¦¦g();\n»"),
    "a prototype's parameter and a field": ("a.cpp", "class A {\n«¦  void f(int n);\n¦»  void z();\n«¦¦  int n;\n»};\n"),
    "unparsed, but apart": ("a.js", "a(«1¦2¦1»\nb\nc(«1¦1¦2»\n"),
}  # fmt: skip

CLASHES = {
    "statements": ("a.go", "package a\nfunc F() {\n«¦\ta()\n¦\tb()\n»}\n"),
    "local variables": ("a.js", "function f() {\n«¦  const a = g();\n¦  const b = h();\n»}\n"),
    "an update": ("a.py", "with a() as x:\n    pass\n«¦x = x.clean()\n¦y = x.size\n»"),
    "a function and a statement": ("a.py", "import a\n«¦main()\n¦def f(): ...\n»"),
    "parameters": ("a.rs", "fn f(\n    a: u8,\n«¦    b: u8,\n¦    c: u8,\n») {}\n"),
    "one parameter twice": ("a.ts", "function f(\n«¦  b: 1,\n¦»  a: 1,\n  z: 1,\n«¦¦  b: 2,\n») {}\n"),
    "one argument twice": ("a.py", "f(\n«¦    b=1,\n¦»    a=1,\n    z=1,\n«¦¦    b=2,\n»)\n"),
    "items in a line": ("a.php", "<?php\n$a = [«1¦5¦1», 2, «3¦3¦7»];\n"),
    "words in a line": ("a.js", "«open¦listen¦open»({ port: «1¦1¦2» });\n"),
    "a spread": ("a.js", "x = {\n  a,\n«¦  ...rest,\n¦  b: 1,\n»};\n"),
    "one case twice": ("a.js", "switch (a) {\n«¦case 2: f();\n¦»case 1: break;\n«¦¦case 2: g();\n»}\n"),
    "one key twice": ("a.rb", "A = {\n«¦  b: 1,\n¦»  a: 0,\n«¦¦  :b => 2,\n»}\n"),
    "one name twice": ("a.js", "«¦function g() {}\n¦»f();\n«¦¦const g = 1;\n»"),
    "one package name twice": ("a.go", 'package a\nimport (\n«¦\t"crypto/rand"\n¦»\t"fmt"\n«¦¦\t"math/rand"\n»)\n'),
    "an import and a list": ("a.py", "from a import b«¦, time¦»\n«¦¦import time\n»"),
    "one method in two blocks": ("a.rs", "impl A {\n«¦    fn f() {}\n¦»}\nstruct A;\n«¦¦impl A { fn f(a: u8) {} }\n»"),
    "one title twice": ("a.js", "«¦it('b', () => f());\n¦»it('a', () => {});\n«¦¦it(\"b\", () => g());\n»"),
    "after a new return": ("a.py", "def f():\n    «¦return ¦»save()\n«¦¦    audit()\n»"),
    "a removed import": ("a.py", "«import os\n¦¦import os\n»import re\ndef f(): ...\n«¦¦def g(): os.sync()\n»"),
    "a renamed function": ("a.go", "package a\nfunc «f¦g¦f»() {}\nfunc h() {}\n«¦¦func k() { f() }\n»"),
    "a renamed local": ("a.js", "function f() {\n  let «a¦b¦a» = 1;\n  g();\n«¦¦  h(a);\n»}\n"),
    "a renamed parameter": ("a.py", "def f(«a¦b¦a»):\n    g()\n«¦¦    h(a)\n»"),
    "a renamed loop variable": ("a.py", "for «a¦b¦a» in c:\n    g()\n«¦¦    h(a)\n»"),
    "renamed twice": ("a.py", "def «f¦g¦h»():\n    return 1\n"),
    "replaced by a look-alike": ("a.py", f"def «f¦g¦f»(r):\n{LOOKALIKE}    a(«1¦1¦2»)\ndef h(r):\n{LOOKALIKE}    a(1)\n"),
    "swapped branches": ("a.py", "if «¦not ¦»x:\n    «a¦b¦a»()\n    k()\n    c(«1¦1¦2»)\nelse:\n    «b¦a¦b»()\n    k()\n    c(1)\n"),
    "a shebang": ("a.py", "«¦import b\n¦#!/bin/python\n»import a\n"),
    "without semicolons": ("a.js", "a()«;¦¦;»\n«¦¦[b].map(c);\n»z(«1¦2¦1»)\n"),
    "a body left empty": ("a.py", "def f():\n«    a()\n¦¦    a()\n»«    b()\n¦    b()\n¦»x = 1\n"),
    "indentation is no format": ("a.py", "if a:\n    b()\n«¦    ¦»c(«1¦1¦2»)\n"),
    "spaces in a string are no format": ("a.js", "f('a« ¦¦ »b', «1¦1¦2»);\n"),
    "a tuple's comma is no format": ("a.py", "x[\n    «a¦a,¦b»\n]\n"),
    "a line break is no format": ("a.js", "function f() {\n  return« ¦\n  ¦ »g(«1¦1¦2»);\n}\n"),
    "a space in JSX is no format": ("a.jsx", "x = <p><a />«¦ ¦»<b c=\"«1¦1¦2»\" /></p>;\n"),
    "a name in a block": ("a.py", "if a:\n    import b\n«¦    import c\n¦»x = 1\n«¦¦def c(): ...\n»"),
    "two default exports": ("a.js", "a();\n«¦export default function b() {}\n¦export default class C {}\n»"),
    "one attribute twice": ("a.tsx", "x = <A\n«¦  b={1}\n¦»  a\n  z\n«¦¦  b={2}\n»/>;\n"),
    "a module as self": ("a.rs", "use z;\n«¦use a::io::{self, B};\n¦use c::io;\n»"),
    "a tuple left with one item": ("a.py", '__all__ = ("a"«, "b"¦¦, "b"»«, "c"¦, "c"¦»)\n'),
    "a comment that passes to the next statement": ("a.py", "a()\n«# Both.\nb(1)\nb(2)\n¦# Both.\nb(2)\n¦# Both.\nb(1)\n»"),
    "a stray backslash": ("a.py", "x = 1\n«¦\\\n¦\n# The end.\n»"),
    "a global after an unchanged function": ("a.py", "«¦def f(): ...\n¦»a()\nb()\n«¦¦global f\n»"),
    "annotations that a future import forbids": ("a.py", "«¦from __future__ import annotations\n¦»a()\nb()\n«¦¦def f(x: (y := 1)): ...\n»"),
    "a removed label": ("a.c", "int f(void) {\n  a();\n«¦¦  if (x) goto out;\n»  b();\n  c();\n«out:\n¦¦out:\n»  return 0;\n}\n"),
    "a name that a condition bound": ("a.py", "if «(m := g())¦g()¦(m := g())»:\n    a()\n    b()\n«¦¦    c(m)\n»"),
    "a removed method with a namesake": ("a.js", "class A {\n«  get() {}\n¦¦  get() {}\n»  a() { m.get(); }\n  b() {}\n«¦¦  c() { this.get(); }\n»}\n"),
    "a constant in two forms": ("a.php", "<?php\n«¦define('A', 1);\n¦»x();\ny();\n«¦¦const A = 2;\n»"),
    "an alias and a method": ("a.rb", "class A\n«¦  alias_method :size, :length\n¦»  def length; end\n«¦¦  def size; 1; end\n»end\n"),
    "a chained assignment": ("a.py", "x = 1\n«¦a = b = f()\n¦b = 2\n»"),
    "a namespace's export": ("a.js", "a();\n«¦export * as b from 'b';\n¦export const b = 1;\n»"),
    "a package with a version": ("a.go", "package a\nimport (\n«¦\t\"gopkg.in/yaml.v3\"\n¦\t\"x/yaml\"\n»)\n"),
    "a struct's tag in a typedef": ("a.c", "int a;\n«¦typedef struct s { int x; } T;\n¦struct s { int y; };\n»"),
    "a global using": ("a.cs", "global using Z;\n«¦using B;\n¦global using C;\n»class A {}\n"),
    "parentheses around a chain are no format": ("a.js", "x = «(a?.b).c¦a?.b.c¦(a?.b).d»;\n"),
    "a var in a block": ("a.js", "function f() {\n  if (z) {\n    var «v¦w¦v» = 1;\n  }\n  a();\n  b();\n«¦¦  c(v);\n»}\n"),
    "a function that is only exported now": ("a.js", "«function v() {}¦export { v } from 'm';¦function v() {}»\nfunction f() {\n  a();\n  b();\n«¦¦  v();\n»}\n"),
    "a renamed field with a namesake": ("a.rs", "struct A {\n    «v¦w¦v»: u8,\n}\nimpl A {\n  fn f(&self, v: u8) {\n    a();\n    b();\n«¦¦    c(self.v);\n»  }\n}\n"),
    "a constant of an unnamed enum": ("a.c", "enum { U, «V¦W¦V» };\nvoid f() {\n  a();\n  b();\n«¦¦  c(V);\n»}\n"),
    "two export assignments": ("a.ts", "a();\n«¦export = b;\n¦export = c;\n»"),
    "swapped branches with an else clause": ("a.php", "<?php\nclass A {\n  function f() {\n    if (z) {\n«      a(1);\n¦      b(1);\n¦      a(1);\n»      m();\n      n();\n«¦¦      e();\n»    } else {\n«      b(1);\n¦      a(1);\n¦      b(1);\n»      m();\n      n();\n    }\n  }\n}\n"),
    "unparsed": ("a.js", "a(\n«¦function f() {}\n¦function g() {}\n»"),
}  # fmt: skip


def versions(template):
    """Return the base, current, yours and merged texts of a case."""

    def choices(match):
        base, current, yours, *merged = match[1].split("¦")
        return base, current, yours, merged[0] if merged else yours if current == base else current

    return [re.sub("«([^»]*)»", lambda m, n=n: choices(m)[n], template) for n in range(4)]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("case", MERGES)
def test_independent_changes_to_code_merge(case, ending):
    path, template = MERGES[case]
    *texts, expected = versions(template.replace("\n", ending))
    assert merge(path, *texts).text == expected
    assert merge(path, texts[0], texts[2], texts[1]).text is not None
    assert undone(path, texts[0], texts[2], expected) == []


@pytest.mark.parametrize("case", CLASHES)
def test_dependent_changes_to_code_do_not_merge(case):
    path, template = CLASHES[case]
    base, current, yours, _ = versions(template)
    assert merge(path, base, current, yours).text is None
    assert merge(path, base, yours, current).text is None


def test_a_clash_is_named_by_its_address_and_settled_in_place():
    *texts, _ = versions("class A:\n    def f(s):\n        a()\n«¦        b()\n¦        c()\n»")
    (clash,) = merge("a.py", *texts).clashes
    assert (clash.name, clash.yours) == ("A.f, line 3", "        c()")
    settled = merge("a.py", *texts, {clash.name: Resolution("both")}).text
    assert settled == texts[1] + "        c()\n"
    broken = merge("a.py", *texts, {clash.name: Resolution(text="        c(")})
    assert broken.problem == "invalid"
    assert "not be valid Python, at line 4" in broken.detail


@pytest.mark.parametrize(
    ("path", "rest"),
    [
        ("a.tsx", "{a:" * 100_000),
        ("a.py", "".join(" " * n + "if a:\n" for n in range(700)) + " " * 700 + "'a'"),
        ("a.js", "if (a) {\n" * 150 + "a(«0¦1¦0»);\nb();\nc(«0¦0¦1»);\n" + "}\n" * 150),
    ],
    ids=["brackets", "indentation", "blocks"],
)
def test_code_that_nests_too_deeply_is_merged_by_lines(path, rest):
    *texts, expected = versions("a(«1¦2¦1»)\nb()\nc(«1¦1¦2»)\n" + rest)
    assert merge(path, *texts).text == expected


def test_taking_the_side_that_uses_a_name_keeps_it():
    *texts, _ = versions(CLASHES["a removed import"][1])
    (clash,) = merge("a.py", *texts).clashes
    assert clash.name == "name os"
    assert merge("a.py", *texts, {clash.name: Resolution("yours")}).text == texts[2]
