"""Holds one seed's machine, and brings its faults."""

import math
import os
import posix
from contextlib import contextmanager
from random import Random

from .disk import Disk
from .outsider import Outsider
from .scheduler import Scheduler
from .seam import Killed, Process
from .texts import PATHS

_LONGER_THAN_ANY_WAIT = 5.0
_KINDS = ("write", "write", "edit", "edit", "append", "commit", "commit", "move", "delete")
_RARELY = 0.04
"""A fault is this much less likely at a call that changes nothing, of which there are many."""


class Weather:
    """Each seed has only some kinds of call and of fault, so that those go deep and excuse less."""

    def __init__(self, random):
        def sometimes(share, *chances):
            return random.choice(chances) if random.random() < share else 0

        self.stores = 2 if random.random() < 0.15 else 1
        # No promise covers what a server on another store does to a commit that was cut short.
        self.crashes = sometimes(0.4 * (self.stores == 1), 0.01, 0.04)
        self.power_cuts = sometimes(0.4 * (self.stores == 1), 0.01, 0.03)
        self.stalls = sometimes(0.2, 0.02)
        self.busy_locks = sometimes(0.3, 0.15, 0.4)
        self.cancels = sometimes(0.3, 0.2)
        self.outside = sometimes(0.45, 0.03, 0.12)
        # Nor does one cover an outside save on a file system that cannot swap two names.
        self.swaps = bool(self.outside) or random.random() < 0.85
        self.paths = random.choice((PATHS[:1], PATHS[:1], PATHS[:2], PATHS[:3], PATHS))
        kinds = random.sample(_KINDS, random.choice((0, 1, 2, 4, 4, 7))) or ["edit"]
        self.kinds = [*kinds, *kinds, random.choice(("read", "read_files"))]
        self.versions = random.choice((0, 0.3, 0.7))
        """The share of calls that give a version although they need none."""
        self.same_bytes = sometimes(0.2, 0.6)
        """The share of writes that change nothing, and so race only for the next number."""
        self.switching = random.choice((0.005, 0.03, 0.15))
        self.stamp_ns = random.choice((1, 4_000_000, 10**9))


class World:
    def __init__(self, seed, root):
        self.random, self.entropy = Random(seed), Random(f"entropy {seed}")
        self.weather = Weather(self.random)
        self.scheduler = Scheduler(self.random, self.weather.switching)
        self.disk = Disk(root, self._stamp)
        self.folder = f"{root}/files"
        self.trace = [str(vars(self.weather))]
        self.is_calm = True
        self.outsider = Outsider(self)
        self._processes = []
        self._marks = 0

    @property
    def process(self):
        return self.scheduler.task.process

    def start_process(self, name):
        """Have this thread run as a new process."""
        process = self.scheduler.task.process = Process(name)
        self._processes.append(process)
        return process

    @contextmanager
    def as_another_program(self):
        """Its calls are no steps, and all that it writes is synced at once."""
        task = self.scheduler.task
        process, task.process, self.disk.syncs_at_once = task.process, None, True
        try:
            yield
        finally:
            task.process, self.disk.syncs_at_once = process, False

    def new_mark(self):
        """Return a word that no other change has, by which its fate can be followed."""
        self._marks += 1
        return f"m0{self._marks}x"  # A signature has no 0, and so never holds a mark by chance.

    def log(self, text):
        self.trace.append(f"{self.process.name if self.process else 'outside'}: {text}")

    def step(self, call, *changed):
        """Come before each system call. One that changes something names what it changes."""
        if not (process := self.process):
            return
        if process.alive:
            self.scheduler.step()
        if process.alive and not self.is_calm:
            self._bring_faults(process, 1 if changed else _RARELY)
        if not process.alive:
            raise Killed
        if changed:
            self.scheduler.task.overslept = 0
            self.log("    " + " ".join([call, *map(_name_of, changed)]))

    def start_turn(self):
        """Decide whether the next call finds a lock busy, and which of its locks."""
        self.scheduler.task.overslept = 0
        is_unlucky = self.random.random() < self.weather.busy_locks
        self.process.free_locks = self.random.choice((0, 0, 1, 2, 3)) if is_unlucky else math.inf

    def is_locked_out(self, node):
        process, now = self.process, self.scheduler.now
        if not process.free_locks:
            self.log("finds a lock busy")
            process.locked_out[node] = now + _LONGER_THAN_ANY_WAIT
        process.free_locks -= 1
        return now < process.locked_out.get(node, 0)

    def kill_all(self):
        for process in self._processes:
            process.kill()

    def cut_power(self):
        self.kill_all()
        with self.as_another_program():
            self.outsider.stop()
            self.trace.append(f"POWER CUT, which loses {self.disk.cut_power(self.random)} changes")

    def _bring_faults(self, process, weight):
        weather, draw = self.weather, self.random.random() / weight
        if (draw := draw - weather.outside) < 0:
            with self.as_another_program():
                self.outsider.act()
        elif (draw := draw - weather.crashes) < 0:
            self.log("CRASH")
            process.kill()
        elif (draw := draw - weather.power_cuts) < 0:
            self.cut_power()
        elif draw < weather.stalls:
            self.log("is suspended")
            self.scheduler.sleep(_LONGER_THAN_ANY_WAIT)

    def _stamp(self):
        now = int(self.scheduler.now * 1e9)
        return now - now % self.weather.stamp_ns


def _name_of(file):
    return os.path.basename(
        posix.readlink(f"/proc/self/fd/{file}") if isinstance(file, int) else file
    )
