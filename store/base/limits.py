"""Defines the limits that the docs state."""

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_IMAGE_BYTES = 5 * 1024 * 1024
MAX_MERGE_BYTES = 16 * 1024 * 1024
MAX_UNREAD_BYTES = 1024 * 1024
MAX_COPY_BYTES = 8 * 1024 * 1024
MAX_COPIED_BYTES = 64 * 1024 * 1024
MAX_CHANGES = 500
MAX_PATH_CHARS = 4096
MAX_AGENT_CHARS = 100
MAX_NOTE_CHARS = 2000
MIN_KEY_CHARS = 16

PAGE_CHARS = 30_000
"""A page also has at most this many bytes, since clients cut longer results without a word."""

DIFF_CHARS = 4000
CLASH_CHARS = 3000
MESSAGE_CHARS = 1500
"""With the diff and the advice, these keep an error under 9,000 characters."""

LOCK_SECONDS = 4.0
DRAFT_SECONDS = 30 * 24 * 3600


def page_bytes(max_bytes: int | None) -> int:
    """Return the usual size of a page for a client that takes at most `max_bytes`."""
    return min(PAGE_CHARS, max_bytes or PAGE_CHARS)
