"""Says for each language which nodes are units, what names them, and where order has no meaning."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from .names import bound, by_rule, follow, marker, test_call
from .table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node

LARGEST = 1_000_000  # characters; a longer text is not parsed

DECLARATIONS, STATEMENTS, KEYS, ITEMS, PARAMETERS = Scope
FUNCTION, CLASS, TYPE, MODULE, FIELD, MEMBER, VARIABLE = map(
    Rule, ("function", "class", "type", "module", "field", "member", "variable")
)
WORD = Rule("key", "")  # a bare name in a list
PAIR = Rule("key", "key")
PARAMETER = Rule("parameter", "")


def _python_assignment(node: "Node", text: Text) -> Name | None:
    target = follow(node, "left")[0]
    key, value = text(target).replace("'", '"'), "".join(map(text, follow(node, "right")))
    updates = key in value and re.search(rf"(?<![\w.'\"]){re.escape(key)}\b(?!=[^=])", value)
    if updates or target.type in ("attribute", "subscript"):
        return Name("statement", key, (key,))
    kind = "field" if follow(node, "type") else "variable"
    is_literal = value[:1].isdigit() or value[:1] in "'\""
    return by_rule(
        Rule("member" if is_literal and _in_enum(node, text) else kind, "left"), node, text
    )


def _in_enum(assignment: "Node", text: Text) -> bool:
    block = assignment.parent and assignment.parent.parent
    bases = follow(block.parent, "superclasses") if block and block.parent else []
    return any(re.search(r"(Enum|Flag|Choices)\b", text(each)) for each in bases)


def _python_import(node: "Node", text: Text) -> Name | None:
    """What a `*` imports depends on the order, so that import is a plain statement."""
    rule = Rule("import", "name", "module_name")
    return None if follow(node, "wildcard_import") else by_rule(rule, node, text)


PYTHON = Language(
    "Python",
    "tree_sitter_python.language",
    scopes={
        "module": DECLARATIONS,
        "class_definition > block": DECLARATIONS,
        "block": STATEMENTS,
        "import_from_statement": KEYS,
        "dictionary": KEYS,
        "set": KEYS,
        "__all__ > list": KEYS,
        "__all__ > tuple": KEYS,
        "list": ITEMS,
        "tuple": ITEMS,
        "parameters": PARAMETERS,
    },
    units={
        "function_definition": FUNCTION,
        "class_definition": CLASS,
        "type_alias_statement": Rule("type", "left"),
        "assignment": _python_assignment,
        "import_statement": Rule("import", "name", ""),
        "import_from_statement": _python_import,
        "pass_statement": Rule("placeholder", ""),
        "ellipsis": Rule("placeholder", ""),
        "case_clause": Rule("case", "case_pattern"),
        "pair": PAIR,
        **dict.fromkeys(["dotted_name", "aliased_import", "identifier", "string"], WORD),
        **dict.fromkeys(["default_parameter", "typed_default_parameter"], PARAMETER),
        "typed_parameter": Rule("parameter", "identifier"),
    },
    wrappers={"decorated_definition": "definition", "expression_statement": "assignment|ellipsis"},
    unbracketed={"block": "", "import_from_statement": "import"},
    open_blocks=("if_statement", "try_statement", "with_statement"),
    indented=True,
    either_quote=True,
)


def _script_assignment(node: "Node", text: Text) -> Name:
    target, is_function = text(follow(node, "left")[0]), "function" in follow(node, "right")[0].type
    declares = re.match(r"(module\.)?exports\.|\w+\.prototype\.", target)
    kind = "statement" if not declares else "function" if is_function else "variable"
    return Name(kind, target, (target,))


def _script_variable(node: "Node", text: Text) -> Name | None:
    """What is taken apart names the declaration, since the list of its parts may grow."""
    is_pattern = follow(node, "variable_declarator/object_pattern")
    name = by_rule(Rule("variable", "variable_declarator"), node, text)
    value = "".join(map(text, follow(node, "variable_declarator/value")))
    key = "{} = " + value.replace("'", '"')
    return name._replace(key=key, label=name.key) if name and is_pattern else name


def _script_import(node: "Node", text: Text) -> Name | None:
    """An import without names is run for its effect, so it is a plain statement."""
    name = by_rule(Rule("import", "import_clause", "source"), node, text)
    return name if name and name.defines else None


def _script_export(node: "Node", text: Text) -> Name:
    names = [name for each in follow(node, "export_clause") for name in bound(each, text)]
    names += ["default"] * any(child.type == "default" for child in node.children)
    source = "".join(text(each)[1:-1] for each in follow(node, "source"))
    key = "export default" if names == ["default"] else f"export {source}".strip()
    return Name("export", key, tuple(f"export {name}" for name in names))


_JSX_TAGS = ("jsx_opening_element", "jsx_self_closing_element")
JAVASCRIPT = Language(
    "JavaScript",
    "tree_sitter_javascript.language",
    scopes={
        **dict.fromkeys(["program", "class_body", "interface_body", "object_type"], DECLARATIONS),
        "internal_module > statement_block": DECLARATIONS,
        "module > statement_block": DECLARATIONS,
        **dict.fromkeys(["statement_block", "switch_body"], STATEMENTS),
        **dict.fromkeys(["object", "named_imports", "export_clause", "enum_body"], KEYS),
        "variable_declarator > object_pattern": KEYS,
        "array": ITEMS,
        "formal_parameters": PARAMETERS,
        **dict.fromkeys(_JSX_TAGS, PARAMETERS),
    },
    units={
        **dict.fromkeys(
            [
                "function_declaration",
                "generator_function_declaration",
                "function_signature",
                "method_definition",
                "method_signature",
                "abstract_method_signature",
            ],
            FUNCTION,
        ),
        **dict.fromkeys(["class_declaration", "abstract_class_declaration"], CLASS),
        **dict.fromkeys(
            ["interface_declaration", "type_alias_declaration", "enum_declaration"], TYPE
        ),
        **dict.fromkeys(["internal_module", "module"], MODULE),
        **dict.fromkeys(["lexical_declaration", "variable_declaration"], _script_variable),
        **dict.fromkeys(
            ["field_definition", "public_field_definition", "property_signature"],
            Rule("variable", "name|property"),
        ),
        "assignment_expression": _script_assignment,
        "import_statement": _script_import,
        "export_statement": _script_export,
        "call_expression": test_call(
            r"[fx]?(describe|it|test|context|suite|specify)\b",
            "function",
            "arguments/string|arguments/template_string",
            "arguments/arrow_function|arguments/function_expression",
        ),
        "jsx_attribute": Rule("parameter", "property_identifier"),
        "switch_case": Rule("case", "value"),
        "pair": PAIR,
        "pair_pattern": Rule("key", "value"),
        **dict.fromkeys(
            [
                "import_specifier",
                "export_specifier",
                "shorthand_property_identifier",
                "shorthand_property_identifier_pattern",
                "object_assignment_pattern",
            ],
            WORD,
        ),
        "property_identifier": Rule("member", ""),
        "enum_assignment": MEMBER,
        **dict.fromkeys(
            ["identifier", "assignment_pattern", "required_parameter", "optional_parameter"],
            PARAMETER,
        ),
    },
    wrappers={
        "export_statement": "declaration",
        "ambient_declaration": "*",
        "expression_statement": "call_expression|assignment_expression|internal_module",
    },
    unbracketed=dict.fromkeys(_JSX_TAGS, "<"),
    prefixes=("decorator",),
    optional=(";",),
    either_quote=True,
)
TYPESCRIPT = replace(
    JAVASCRIPT, name="TypeScript", grammar="tree_sitter_typescript.language_typescript"
)
TSX = replace(JAVASCRIPT, name="TSX", grammar="tree_sitter_typescript.language_tsx")


def _go_method(node: "Node", text: Text) -> Name:
    receiver = "".join(map(text, follow(node, "receiver/parameter_declaration/type")))
    key = f"{receiver.strip('*').partition('[')[0]}.{text(follow(node, 'name')[0])}"
    return Name("function", key, (key,))


def _go_import(node: "Node", text: Text) -> Name:
    specs = follow(node, "import_spec|import_spec_list/import_spec|")
    paths = [" ".join(map(text, follow(spec, "name") + follow(spec, "path"))) for spec in specs]
    packages = (re.sub(r"/v\d+$", "", path.split()[0].strip('"')) for path in paths if path)
    names = (package.rpartition("/")[2] for package in packages)
    key = "import" if follow(node, "import_spec_list") else paths[0]
    return Name("import", key, tuple(name for name in names if name not in "_."))


def _go_declaration(node: "Node", text: Text) -> Name | None:
    """A group in parentheses goes by its first name. A struct's fields and methods share names."""
    kind = "type" if node.type == "type_declaration" else "variable"
    name = by_rule(Rule(kind, "var_spec_list/*/name|*/name"), node, text)
    if not name:
        return None
    fields = (
        f"{text(follow(spec, 'name')[0])}.{text(field)}"
        for spec in follow(node, "type_spec")
        for field in follow(spec, "struct_type/field_declaration_list/field_declaration/name")
        if text(field) != "_"
    )
    return name._replace(key=name.key.partition(",")[0], defines=(*name.defines, *fields))


GO = Language(
    "Go",
    "tree_sitter_go.language",
    scopes={
        **dict.fromkeys(
            [
                "source_file",
                "import_spec_list",
                "const_declaration",
                "var_spec_list",
                "type_declaration",
                "field_declaration_list",
                "interface_type",
            ],
            DECLARATIONS,
        ),
        **dict.fromkeys(
            ["block", "expression_switch_statement", "type_switch_statement"], STATEMENTS
        ),
        "literal_value": KEYS,
        "parameter_list": PARAMETERS,
    },
    units={
        **dict.fromkeys(["function_declaration", "method_elem"], FUNCTION),
        "method_declaration": _go_method,
        **dict.fromkeys(["import_declaration", "import_spec"], _go_import),
        **dict.fromkeys(
            ["type_declaration", "const_declaration", "var_declaration"], _go_declaration
        ),
        **dict.fromkeys(["type_spec", "type_alias"], TYPE),
        "const_spec": MEMBER,
        "var_spec": VARIABLE,
        "short_var_declaration": Rule("variable", "left"),
        "field_declaration": Rule("variable", "name|type"),
        "call_expression": test_call(
            r"[tb]\.Run$", "function", "arguments/*", "arguments/func_literal"
        ),
        "expression_case": Rule("case", "value"),
        "keyed_element": Rule("key", "key"),
        "parameter_declaration": Rule("parameter"),
    },
    wrappers={"expression_statement": "call_expression"},
    flattened=("statement_list",),
)


def _go_test_row(node: "Node", text: Text) -> Name | None:
    first = follow(node, "literal_value/*")[:1]
    key, value = (follow(first[0], field) if first else [] for field in ("key", "value"))
    if not (key and value and text(key[0]).lower() == "name"):
        return None
    return Name("key", title := text(value[0]).strip('"'), (f"test {title}",))


GO_TESTS = replace(GO, units={**GO.units, "literal_element": _go_test_row})


def _rust_impl(node: "Node", text: Text) -> Name:
    """The functions of all of a type's own `impl` blocks share one set of names."""
    target = text(follow(node, "type")[0])
    label = target.partition("<")[0]
    if traits := follow(node, "trait"):
        trait = text(traits[0])
        short = re.sub(r"\w+::", "", trait)  # `fmt::Display` may also be written `Display`.
        return Name("impl", f"impl {trait} for {target}", (f"impl {short} for {target}",), label)
    names = (f"{label}::{text(each)}" for each in follow(node, "body/*/name"))
    return Name("impl", f"impl {target}", tuple(names), label)


RUST = Language(
    "Rust",
    "tree_sitter_rust.language",
    scopes={
        **dict.fromkeys(["source_file", "declaration_list"], DECLARATIONS),
        **dict.fromkeys(["block", "match_block"], STATEMENTS),
        **dict.fromkeys(
            ["use_list", "field_declaration_list", "enum_variant_list", "field_initializer_list"],
            KEYS,
        ),
        "array_expression": ITEMS,
        "parameters": PARAMETERS,
    },
    units={
        **dict.fromkeys(["function_item", "function_signature_item"], FUNCTION),
        **dict.fromkeys(
            [
                "struct_item",
                "enum_item",
                "union_item",
                "trait_item",
                "type_item",
                "associated_type",
            ],
            TYPE,
        ),
        **dict.fromkeys(["const_item", "static_item", "macro_definition"], VARIABLE),
        "mod_item": MODULE,
        "impl_item": _rust_impl,
        "use_declaration": Rule("import", "argument", "argument/path|argument"),
        "extern_crate_declaration": Rule("import", ""),
        "let_declaration": Rule("variable", "pattern"),
        "match_arm": Rule("case", "", "pattern"),
        "enum_variant": MEMBER,
        "field_declaration": Rule("key"),
        "field_initializer": Rule("key", "field"),
        "scoped_use_list": Rule("key", "list", "path"),
        **dict.fromkeys(
            ["identifier", "scoped_identifier", "use_as_clause", "shorthand_field_initializer"],
            WORD,
        ),
        "parameter": PARAMETER,
    },
    prefixes=("attribute_item",),
)

JAVA = Language(
    "Java",
    "tree_sitter_java.language",
    scopes={
        **dict.fromkeys(
            [
                "program",
                "class_body",
                "interface_body",
                "annotation_type_body",
                "enum_body_declarations",
            ],
            DECLARATIONS,
        ),
        **dict.fromkeys(["block", "constructor_body", "switch_block"], STATEMENTS),
        "enum_body": KEYS,
        "array_initializer": ITEMS,
        "formal_parameters": PARAMETERS,
    },
    units={
        **dict.fromkeys(
            [
                "method_declaration",
                "constructor_declaration",
                "annotation_type_element_declaration",
            ],
            FUNCTION,
        ),
        **dict.fromkeys(["class_declaration", "record_declaration"], CLASS),
        **dict.fromkeys(
            ["interface_declaration", "enum_declaration", "annotation_type_declaration"], TYPE
        ),
        **dict.fromkeys(
            ["field_declaration", "constant_declaration", "local_variable_declaration"],
            Rule("variable", "declarator"),
        ),
        "import_declaration": Rule("import", "asterisk|scoped_identifier", ""),
        "enum_constant": MEMBER,
        **dict.fromkeys(
            ["switch_block_statement_group", "switch_rule"], Rule("case", "switch_label/*")
        ),
        "formal_parameter": PARAMETER,
    },
    unbracketed={"enum_body_declarations": ";"},
    ends=("enum_body_declarations",),
)


def _php_item(node: "Node", text: Text) -> Name | None:
    is_pair = any(child.type == "=>" for child in node.children)
    key = text(node.children[0]).strip("'\"")
    return Name("key", key, (key,)) if is_pair else None


def _php_use(node: "Node", text: Text) -> Name:
    clauses = follow(node, "namespace_use_clause|body/namespace_use_clause")
    names = (re.split(r"[\\\s]", text(clause))[-1] for clause in clauses)
    return Name("import", text(node), tuple(names))


def _php_namespace(node: "Node", text: Text) -> Name | None:
    return by_rule(MODULE, node, text) if follow(node, "body") else marker(node, text)


PHP = Language(
    "PHP",
    "tree_sitter_php.language_php",
    scopes={
        **dict.fromkeys(["program", "declaration_list", "enum_declaration_list"], DECLARATIONS),
        "namespace_definition > compound_statement": DECLARATIONS,
        **dict.fromkeys(["compound_statement", "switch_block"], STATEMENTS),
        "array_creation_expression": KEYS,
        "formal_parameters": PARAMETERS,
    },
    units={
        **dict.fromkeys(["function_definition", "method_declaration"], FUNCTION),
        "class_declaration": CLASS,
        **dict.fromkeys(["interface_declaration", "trait_declaration", "enum_declaration"], TYPE),
        "namespace_definition": _php_namespace,
        "namespace_use_declaration": _php_use,
        "use_declaration": Rule("variable", "name|qualified_name"),
        "const_declaration": Rule("variable", "const_element/name"),
        "property_declaration": Rule("variable", "property_element/name"),
        "assignment_expression": Rule("statement", "left/variable_name|left", "left"),
        "enum_case": MEMBER,
        "case_statement": Rule("case", "value"),
        "array_element_initializer": _php_item,
        **dict.fromkeys(["simple_parameter", "property_promotion_parameter"], Rule("parameter")),
    },
    wrappers={"expression_statement": "assignment_expression"},
)

_ruby_test = test_call(
    r"(describe|context|it|specify|test|should|scenario|feature)$", "method", "arguments/*", "block"
)


def _ruby_call(node: "Node", text: Text) -> Name | None:
    method = "".join(map(text, follow(node, "method")))
    words = [text(each).strip(":'\"") for each in follow(node, "arguments/*")]
    if method in ("require", "require_relative"):
        return Name("import", f"{method} {' '.join(words)}", ())
    if method in ("attr_reader", "attr_writer", "attr_accessor", "let", "let!") and words:
        return Name("variable", words[0], tuple(words))
    if inner := follow(node, "arguments/method"):  # as in `private def helper`
        return by_rule(FUNCTION, inner[0], text)
    return _ruby_test(node, text)


def _ruby_word(node: "Node", text: Text) -> Name | None:
    if text(node) in ("private", "protected", "public", "module_function"):
        return marker(node, text)
    return None


def _ruby_pair(node: "Node", text: Text) -> Name:
    key = text(follow(node, "key")[0]).strip(":'\"")
    return Name("key", key, (key,))


RUBY = Language(
    "Ruby",
    "tree_sitter_ruby.language",
    scopes={
        "program": DECLARATIONS,
        **dict.fromkeys(
            [f"{owner} > body_statement" for owner in ("class", "module", "singleton_class")],
            DECLARATIONS,
        ),
        **dict.fromkeys(["body_statement", "then", "else"], STATEMENTS),
        "hash": KEYS,
        "array": ITEMS,
    },
    units={
        **dict.fromkeys(["method", "singleton_method", "alias"], FUNCTION),
        "class": CLASS,
        "module": MODULE,
        "singleton_class": Rule("class", "value"),
        "assignment": Rule("variable", "left"),
        "call": _ruby_call,
        "identifier": _ruby_word,
        "pair": _ruby_pair,
    },
    unbracketed={"body_statement": "", "then": "", "else": "else"},
    open_blocks=("if", "unless"),
    either_quote=True,
)

C = Language(
    "C",
    "tree_sitter_c.language",
    scopes={
        **dict.fromkeys(
            [
                "translation_unit",
                "declaration_list",
                "field_declaration_list",
                "preproc_ifdef",
                "preproc_if",
            ],
            DECLARATIONS,
        ),
        "compound_statement > preproc_ifdef": STATEMENTS,
        "compound_statement > preproc_if": STATEMENTS,
        "compound_statement": STATEMENTS,
        "enumerator_list": KEYS,
        "initializer_list": ITEMS,
        "parameter_list": PARAMETERS,
    },
    units={
        "function_definition": Rule("function", "declarator"),
        **dict.fromkeys(["declaration", "field_declaration"], Rule("variable", "declarator|type")),
        "type_definition": Rule("type", "declarator"),
        **dict.fromkeys(
            ["struct_specifier", "union_specifier", "enum_specifier", "alias_declaration"], TYPE
        ),
        "class_specifier": CLASS,
        "namespace_definition": MODULE,
        **dict.fromkeys(["preproc_def", "preproc_function_def"], Rule("macro")),
        "preproc_include": Rule("import", "path"),
        **dict.fromkeys(["access_specifier", "preproc_call"], marker),
        "enumerator": MEMBER,
        "case_statement": Rule("case", "value"),
        **dict.fromkeys(
            ["parameter_declaration", "optional_parameter_declaration"],
            Rule("parameter", "declarator"),
        ),
    },
    wrappers={"template_declaration": "*"},
    unbracketed={"preproc_ifdef": "identifier", "preproc_if": "\n"},
    open_blocks=("preproc_ifdef", "preproc_if"),
    ends=("#endif", "preproc_else", "preproc_elif", "preproc_elifdef"),
)
CPP = replace(C, name="C++", grammar="tree_sitter_cpp.language")

C_SHARP = Language(
    "C#",
    "tree_sitter_c_sharp.language",
    scopes={
        **dict.fromkeys(["compilation_unit", "declaration_list"], DECLARATIONS),
        **dict.fromkeys(["block", "switch_body"], STATEMENTS),
        "enum_member_declaration_list": KEYS,
        "parameter_list": PARAMETERS,
    },
    units={
        **dict.fromkeys(
            ["method_declaration", "constructor_declaration", "local_function_statement"], FUNCTION
        ),
        **dict.fromkeys(["class_declaration", "record_declaration", "struct_declaration"], CLASS),
        **dict.fromkeys(
            ["interface_declaration", "enum_declaration", "delegate_declaration"], TYPE
        ),
        "namespace_declaration": MODULE,
        **dict.fromkeys(["property_declaration", "event_declaration"], VARIABLE),
        **dict.fromkeys(
            ["field_declaration", "event_field_declaration", "local_declaration_statement"],
            Rule("variable", "variable_declaration/variable_declarator"),
        ),
        "using_directive": Rule("import", "name", ""),
        **dict.fromkeys(
            ["file_scoped_namespace_declaration", "preproc_pragma", "preproc_nullable"], marker
        ),
        "enum_member_declaration": MEMBER,
        "switch_section": Rule("case", "constant_pattern"),
        "parameter": PARAMETER,
    },
)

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
