"""Generates pairs of edits to the functions of a source file, with a known right merge.

It also damages files at random, for fuzzing.
Functions are found with the grammars alone, so the answers owe nothing to casgate's own units.
"""

import re
from importlib import import_module
from typing import NamedTuple

import tree_sitter

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge, syntax_error, undone
from casgate.store.merge.outline import outline

# The grammar, the types of a function, a statement and a decorator, by extension.
SCRIPT = ("function_declaration", "method_definition"), "{}();", "/** {} */"
LANGUAGES = {
    "py": ("python.language", ("function_definition",), "{}()", "@{}"),
    "js": ("javascript.language", *SCRIPT),
    "ts": ("typescript.language_typescript", *SCRIPT),
    "tsx": ("typescript.language_tsx", *SCRIPT),
    "go": ("go.language", ("function_declaration", "method_declaration"), "{}()", "// {}"),
    "rs": ("rust.language", ("function_item",), "{}();", "#[{}]"),
    "java": ("java.language", ("method_declaration",), "{}();", "@{}"),
    "php": ("php.language_php", ("function_definition", "method_declaration"), "{}();", "#[{}]"),
    "rb": ("ruby.language", ("method", "singleton_method"), "{}()", "# {}"),
    "c": ("c.language", ("function_definition",), "{}();", "/* {} */"),
    "cpp": ("cpp.language", ("function_definition",), "{}();", "// {}"),
    "cs": ("c_sharp.language", ("method_declaration",), "{}();", "[{}]"),
}
WRAPPERS = ("decorated_definition", "export_statement", "template_declaration")
ABOVE = ("comment", "attribute_item", "decorator")
SCRAPS = [*"\n\n\n,;\t \"'`[]{}():=#@\\é", "\r\n", "//", "/*", "*/", '"""', "<<A\n", "end\n", "?>"]
KINDS = ("add", "add", "insert", "rename", "decorate", "delete", "move", "replace")


class Function(NamedTuple):
    """Locates a function by the indices of lines, and its words by their lines and columns."""

    start: int
    end: int
    code: int  # the first line below its doc comment
    name: tuple[int, int]  # where its name ends
    statements: list[int]
    words: list[tuple[int, int]]  # where the identifiers in its body end


class Edit(NamedTuple):
    kind: str
    target: Function
    lines: dict[int, bytes]  # replacements
    above: dict[int, bytes]  # insertions
    after: Function | None = None  # where a function is added, or the target is moved
    added: bytes = b""


class File:
    """Holds a source file's lines and its groups of sibling functions."""

    def __init__(self, extension, data):
        grammar, self.types, self.statement, self.decorator = LANGUAGES[extension]
        module, function = grammar.split(".")
        language = tree_sitter.Language(getattr(import_module(f"tree_sitter_{module}"), function)())
        self.data = data.replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf").rstrip() + b"\n"
        self.lines = [line + b"\n" for line in self.data.split(b"\n")[:-1]]
        root = tree_sitter.Parser(language).parse(self.data).root_node
        self.parses = not root.has_error
        self.groups = list(self._groups(root)) if self.parses else []

    def _place(self, offset):
        return self.data.count(b"\n", 0, offset), offset - self.data.rfind(b"\n", 0, offset) - 1

    def _starts_line(self, node):
        row, column = self._place(node.start_byte)
        return not self.lines[row][:column].strip()

    def _groups(self, node):
        found = [self._function(child) for child in node.named_children]
        if any(found) and node.type not in (*WRAPPERS, "object"):
            yield [function for function in found if function]
        for child, function in zip(node.named_children, found, strict=True):
            yield from () if function else self._groups(child)

    def _function(self, outer):
        node = outer.named_children[-1] if outer.type in WRAPPERS else outer
        body, name = node.child_by_field_name("body"), node
        if node.type not in self.types or not body or not self._starts_line(outer):
            return None
        while inner := name.child_by_field_name("declarator") or name.child_by_field_name("name"):
            name = inner
        last, column = self._place(outer.end_byte)
        if not self.data[name.start_byte : name.end_byte].decode().isidentifier():
            return None
        if self.lines[last][column:].strip():
            return None
        start = code = self._place(outer.start_byte)[0]
        above = outer.prev_sibling or outer.parent.prev_sibling
        while above and above.type.endswith(ABOVE) and self._starts_line(above):
            if above.type.endswith("comment") and self._place(above.end_byte - 1)[0] < start - 1:
                break
            start, above = self._place(above.start_byte)[0], above.prev_sibling
        inside = body.named_children
        inside = (
            inside[0].named_children if inside and inside[0].type == "statement_list" else inside
        )
        statements = [
            self._place(each.start_byte)[0]
            for each in inside
            if self._starts_line(each)
            and each.type not in ("rescue", "ensure", "else", "heredoc_body")
        ]
        words = [self._place(word.end_byte) for word in _identifiers(body)]
        return Function(start, last + 1, code, self._place(name.end_byte), statements, words)

    def edit(self, rng, group, kind, mark):
        """Return one edit of a function in `group`. Its new words all hold `mark`."""
        target, other = rng.choice(group), rng.choice(group)
        if kind in ("add", "replace") and (kind == "add" or other != target):
            # A new function is a copy of an old one under another name, so the two look alike.
            row, column = other.name
            copy = self.text(other, {row: _with(self.lines[row], column, mark)}, {})
            return Edit(kind, target, {}, {}, target, copy.replace(b"export default ", b"export "))
        if kind == "insert" and target.statements:
            row = rng.choice(target.statements)
            return Edit(kind, target, {}, {row: self._line(row, self.statement, mark)})
        if kind == "rename" and target.words:
            row, column = rng.choice(target.words)
            return Edit(kind, target, {row: _with(self.lines[row], column, mark)}, {})
        if kind == "delete" or (kind == "move" and other != target):
            return Edit(kind, target, {}, {}, other if kind == "move" else None)
        decorator = self._line(target.code, self.decorator, mark)
        return Edit("decorate", target, {}, {target.code: decorator})

    def _line(self, row, template, mark):
        indent = self.lines[row].removesuffix(self.lines[row].lstrip())
        return indent + template.format(mark).encode() + b"\n"

    def text(self, function, lines, above):
        rows = range(function.start, function.end)
        return b"".join(above.get(row, b"") + lines.get(row, self.lines[row]) for row in rows)

    def apply(self, group, edits):
        """Return the text after `edits`, and the texts of the functions in it."""
        lines = {row: line for edit in edits for row, line in edit.lines.items()}
        above = {row: line for edit in edits for row, line in edit.above.items()}
        gone = [edit.target for edit in edits if edit.kind in ("delete", "replace")]
        moved = [edit.target for edit in edits if edit.kind == "move"]
        parts, functions, done = [], [], 0
        for function in group:
            here = [] if function in gone + moved else [self.text(function, lines, above)]
            for edit in (edit for edit in edits if edit.after == function):
                if edit.added or edit.target not in gone:
                    here.append(edit.added or self.text(edit.target, lines, above))
            parts += *self.lines[done : function.start], b"\n".join(here)
            functions += here
            done = function.end
        return b"".join(parts + self.lines[done:]).decode(), [each.decode() for each in functions]


def _identifiers(node):
    if node.type in ("identifier", "name"):
        yield node
    for child in node.named_children:
        yield from _identifiers(child)


def _with(line, column, mark):
    return line[:column] + mark.encode() + line[column:]


def trial(rng, file, kinds=KINDS):
    """Return the base, the two sides, and a function that tells whether a merged text is right."""
    group = rng.choice(file.groups)
    at = rng.randrange(len(group))
    near = group[max(at - 1, 0) : at + 2]  # Distant edits would be no test.
    edits = [file.edit(rng, near, rng.choice(kinds), mark) for mark in ("Ours", "Theirs")]
    one, other = edits
    right, functions = file.apply(group, edits)
    removes = [edit.kind in ("delete", "replace") for edit in edits]
    changes = [bool(edit.lines or edit.above) for edit in edits]
    contradict = one.lines.keys() & other.lines.keys() or one.above.keys() & other.above.keys()
    contradict = contradict or (one.target == other.target and any(removes) and any(changes))
    if one.target == other.target and one.kind == other.kind == "move":
        right, functions = file.apply(group, [one])
    # Next to a function that moves or goes, a new one has no single right place.
    is_ordered = not ({one.kind, other.kind} & {"move", "replace"} and one.after and other.after)

    def is_right(text):
        if is_ordered:
            return text.split() == right.split() and _lines(text) == _lines(right)
        return sorted(_lines(text)) == sorted(_lines(right)) and all(f in text for f in functions)

    sides = [file.apply(group, [edit])[0] for edit in edits]
    return file.data.decode(), *sides, None if contradict else is_right


def _lines(text):
    return [line for line in text.split("\n") if line.strip()]


def damaged(rng, text, marks):
    """Return `text` with a few lines changed at random. Each new word is noted in `marks`."""
    lines = text.splitlines(keepends=True)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(lines))
        marks.append(f"w{rng.randrange(10**9)}w")
        match rng.randrange(6):
            case 0:
                lines.insert(at, re.sub(r"\b[a-z]\w{5,}", marks[-1], lines[at], count=1))
            case 1:
                lines[at] = ""
            case 2:
                lines.insert(rng.randrange(len(lines)), lines.pop(at))
            case 3:
                cut = rng.randrange(len(lines[at]) + 1)
                lines[at] = lines[at][:cut] + rng.choice(SCRAPS) + lines[at][cut:]
            case _:
                lines[at] = re.sub(r"\b[a-z]\w{5,}", marks[-1], lines[at], count=1)
    return "".join(lines)


def fault_in_fuzzing(rng, path, base):
    """Merge two damaged texts, and say what went wrong, if anything did."""
    marks = []
    current, yours = (damaged(rng, base, marks) for _ in range(2))
    outline(path, current)
    undone(path, base, current, yours)
    result = merge(path, base, current, yours)
    names = [clash.name for clash in result.clashes]
    if len(set(names)) != len(names):
        return "two clashes share a name"
    for take, side in (("current", current), ("yours", yours)):
        text = merge(path, base, current, yours, dict.fromkeys(names, Resolution(take))).text
        for mark in marks if text is not None else ():
            wanted = side.count(mark) if names else (current + yours).count(mark)
            if wanted and text.count(mark) != wanted:
                return f"{mark} is lost or doubled"
        if not names:
            break
    # Beside a change that has nothing to do with it, a side must come through as it is.
    remark = "\n# The end.\n" if path.endswith((".py", ".rb")) else "\n// The end.\n"
    text = merge(path, base, current, base + remark).text
    if text is not None and text.replace(remark.strip(), "").split() != current.split():
        return "a side was altered"
    is_broken = result.text is not None and syntax_error(path, result.text)
    if is_broken and not (syntax_error(path, current) or syntax_error(path, yours)):
        return "it no longer parses"
    return None
