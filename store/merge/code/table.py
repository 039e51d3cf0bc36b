"""Defines the terms in which a language describes its syntax tree to the merge."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

Text = Callable[["Node"], str]
"""Returns the source text of a node."""


class Scope(Enum):
    """Says what a node's children are, and so where their order has no meaning."""

    DECLARATIONS = auto()  # a file or a class, where nothing with a name depends on its place
    STATEMENTS = auto()  # a body that runs in order, apart from its functions, types and tests
    KEYS = auto()  # named items between commas, in any order
    ITEMS = auto()  # items between commas, whose places have meaning
    PARAMETERS = auto()  # like ITEMS, but merged by lines, and only checked for repeated names

    __hash__ = object.__hash__  # Enum's own is slow, and each unit looks up its scope.

    @property
    def has_commas(self) -> bool:
        return self not in (Scope.DECLARATIONS, Scope.STATEMENTS)


class Name(NamedTuple):
    """Tells a unit from its siblings."""

    kind: str
    key: str
    defines: tuple[str, ...]  # the names that no sibling may define as well
    label: str = ""  # its part of an address, if that is not the key


class Rule(NamedTuple):
    """Names the nodes of one type.

    A path such as `declarator/name` takes a field or a type of child at each step. `|` separates
    alternatives, `*` is every child, and the empty path is the node itself.
    """

    kind: str
    defines: str = "name"  # the path to the names that the node defines
    key: str | None = None  # the path to what identifies it, if those names do not


Namer = Callable[["Node", Text], Name | None]


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    grammar: str  # a module and its function
    scopes: Mapping[str, Scope]  # by node type, or by `parent > node`
    units: Mapping[str, Rule | Namer]  # by node type; any other node is a plain statement
    wrappers: Mapping[str, str] = field(default_factory=dict[str, str])
    """This maps a node type to the path of the declaration inside it."""
    unbracketed: Mapping[str, str] = field(default_factory=dict[str, str])
    """This maps a scope without brackets to the type of the child after which its units start."""
    ends: tuple[str, ...] = ()  # the types of the children before which a scope's units end
    prefixes: tuple[str, ...] = ()  # the types that belong to the unit below them
    flattened: tuple[str, ...] = ()  # the types whose children count as their parent's
    open_blocks: tuple[str, ...] = ()  # the types whose bodies define names in the outer scope
    indented: bool = False  # whether indentation has meaning
