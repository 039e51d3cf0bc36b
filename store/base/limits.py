"""The limits that the docs state."""

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_IMAGE_BYTES = 5 * 1024 * 1024
MAX_MERGE_BYTES = 16 * 1024 * 1024
MAX_UNREAD_BYTES = 1024 * 1024
MAX_CHANGES = 500
MAX_PATH_CHARS = 4096
MAX_AGENT_CHARS = 100
MAX_NOTE_CHARS = 2000
MIN_KEY_CHARS = 16

PAGE_CHARS = 30_000
"""Clients cut longer results without a word."""

DIFF_CHARS = 4000
CLASH_CHARS = 3000
MESSAGE_CHARS = 1500
"""With the diff and the advice, these keep an error under 9,000 characters."""

LOCK_SECONDS = 4.0
DRAFT_SECONDS = 30 * 24 * 3600
