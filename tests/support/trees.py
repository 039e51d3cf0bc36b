"""Puts files on the disk, as another program would."""


def plant(folder, files):
    """Write a mapping of names to texts or bytes. Names alone become empty files."""
    for name, content in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def plant_text(folder, *names, text="text\n"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
