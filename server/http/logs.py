"""Sets up logging that can hold no file text and no token."""

import logging
import traceback
from typing import Any


class _Discreet(logging.Formatter):
    """An exception's message, or a value that a library fills in, may quote a request."""

    def format(self, record: logging.LogRecord) -> str:
        trusted = record.name.partition(".")[0] == "casgate"
        text = record.getMessage() if trusted else str(record.msg).partition("\n")[0]
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {text}"
        if record.exc_info and record.exc_info[0]:
            frames = "".join(traceback.format_tb(record.exc_info[2]))
            line += f"\n{frames}{record.exc_info[0].__name__}"
        return line


# There is no access log: a careless client may put its token in the URL.
CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"discreet": {"()": _Discreet}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
