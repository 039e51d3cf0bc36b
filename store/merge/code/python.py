"""Checks Python with the compiler, since its grammar lets bad indentation and parameters pass."""

import ast
import warnings

_FILE = "<casgate>"

# Catching the compiler's warnings around each call would not be safe among threads.
warnings.filterwarnings("ignore", module=_FILE)


def python_error_line(text: str) -> int | None:
    """Return the line at which this interpreter refuses to compile `text`, if any."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        compile(text.removeprefix("\ufeff"), _FILE, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        return error.lineno or 1
    except ValueError:
        return 1
    except (RecursionError, MemoryError):  # The compiler's own limits say nothing of the text.
        pass
    return None
