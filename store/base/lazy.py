"""Lets a layer's entrance offer names whose modules are imported only when first used."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def on_first_use(entrance: str, sources: Mapping[str, str]) -> Callable[[str], object]:
    """Return an entrance's `__getattr__`. `sources` maps relative modules to their names."""
    module = sys.modules[entrance]
    source_of = {name: source for source, names in sources.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in source_of:
            raise AttributeError(f"module {entrance!r} has no attribute {name!r}")
        value = getattr(import_module(source_of[name], module.__package__), name)
        setattr(module, name, value)
        return value

    return load
