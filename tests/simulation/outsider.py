"""Plays the editor or the shell that changes files behind casgate's back."""

import os
from contextlib import suppress
from dataclasses import dataclass

from .texts import BOM, FIRST_PATHS, FIRST_TEXT, MODE, marks_in, with_line


@dataclass
class Save:
    path: str
    mark: str
    appends: bool
    moment: int
    """The length of the trace when it was made."""


class Outsider:
    def __init__(self, world):
        self.saves = []
        self.overwritten = set()
        """The marks that it has taken out of a file itself."""
        self.copied = set()
        self._world = world
        self._random = random = world.random
        kinds = [self._append, self._save_in_place, self._save_by_rename, self._delete]
        self._kinds = random.choice((kinds[:1], kinds[1:3], kinds[:3], kinds))
        self._ending = random.choice(("\n", "\r\n"))
        self._first_text = random.choice(("", BOM)) + FIRST_TEXT.replace("\n", self._ending)
        self._keeps_open = random.random() < 0.3
        self._under_way = iter(())

    def make_files(self):
        for path in FIRST_PATHS:
            file = f"{self._world.folder}/{path}"
            os.makedirs(os.path.dirname(file), exist_ok=True)
            _write_new(file, self._first_text)

    def act(self):
        """Take the next step of a save, or start one."""
        if not next(self._under_way, False):
            path = self._random.choice(self._world.weather.paths)
            self._under_way = self._random.choice(self._kinds)(path, f"{self._world.folder}/{path}")
            with suppress(FileNotFoundError):
                next(self._under_way, False)

    def finish(self):
        next(self._under_way, None)

    def stop(self):
        self._under_way = iter(())

    def _append(self, path, file):
        fd = os.open(file, os.O_WRONLY | os.O_APPEND)
        try:
            yield from self._pause(path)
            os.write(fd, f"line {self._note(path, 'appends')}{self._ending}".encode())
        finally:
            os.close(fd)

    def _save_in_place(self, path, file):
        text, fd = self._edited(file), os.open(file, os.O_RDWR)
        try:
            yield from self._pause(path)
            text = with_line(text, self._note(path, "saves in place"), self._random)
            self.overwritten |= marks_in(os.pread(fd, 1 << 16, 0).decode()) - marks_in(text)
            os.ftruncate(fd, 0)
            os.write(fd, text.encode())
        finally:
            os.close(fd)

    def _save_by_rename(self, path, file):
        text = with_line(self._edited(file), self._note(path, "saves by rename"), self._random)
        self.overwritten |= marks_in(_read(file)) - marks_in(text)
        _write_new(file + "~", text)
        os.rename(file + "~", file)
        yield from ()

    def _delete(self, path, file):
        self.overwritten |= marks_in(_read(file))
        self.overwritten.add(self._note(path, "deletes"))
        os.unlink(file)
        yield from ()

    def _pause(self, path):
        if self._keeps_open:
            self._world.log(f"opens {path}")
            yield True

    def _edited(self, file):
        """Return the text that a save starts from, which may be long out of date."""
        text = self._random.choice((_read(file), self._first_text))
        self.copied |= marks_in(text)
        return text

    def _note(self, path, what):
        mark = self._world.new_mark()
        self._world.log(f"{what} {path} {mark}")
        self.saves.append(Save(path, mark, what == "appends", len(self._world.trace)))
        return mark


def _read(file):
    with open(file, encoding="utf-8", errors="replace", newline="") as opened:
        return opened.read()


def _write_new(file, text):
    fd = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, MODE)
    os.write(fd, text.encode())
    os.close(fd)
