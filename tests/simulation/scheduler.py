"""Runs threads one at a time, in an order and on a clock that depend only on the seed."""

import threading

_START = 4e9
"""This lies after every stamp that the real clock can have put on a file."""
_CALL_SECONDS = 20e-6
_MOST_CALLS = 100_000


class Endless(BaseException):
    """The run makes no progress."""


class _Task:
    def __init__(self):
        self.turn = threading.Lock()
        self.turn.acquire()
        self.wakes = 0.0
        self.overslept = 0.0
        self.process = None


class Scheduler:
    def __init__(self, random, switching):
        """`switching` is the chance that another thread goes on at a system call."""
        self.now = _START
        self.task = self._main = _Task()
        self._random = random
        self._switching = switching
        self._tasks = []
        self._calls = 0

    def run(self, jobs):
        """Run each job on a thread of its own, and raise the first error that one of them met."""
        errors = []

        def work(task, job):
            task.turn.acquire()
            try:
                job()
            except BaseException as error:
                errors.append(error)
            self._tasks.remove(task)
            self._hand_over()

        self._tasks = [_Task() for _ in jobs]
        pairs = zip(self._tasks, jobs, strict=True)
        threads = [threading.Thread(target=work, args=pair, daemon=True) for pair in pairs]
        for thread in threads:
            thread.start()
        self._switch()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]

    def step(self):
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise Endless
        self.now += _CALL_SECONDS
        if self._tasks and self._random.random() < self._switching:
            self._switch()

    def sleep(self, seconds):
        if self._tasks:
            self.task.wakes = self.now + seconds
            self._switch()
        else:
            self.now += seconds

    def poll(self, seconds):
        """Sleep longer each time, so that a wait of seconds takes only a few turns."""
        self.task.overslept = min(max(seconds, self.task.overslept * 1.7), 1.0)
        self.sleep(self.task.overslept)

    def _switch(self):
        task = self.task
        self._hand_over()
        task.turn.acquire()

    def _hand_over(self):
        if self._tasks:
            self.now = max(self.now, min(task.wakes for task in self._tasks))
            self.task = self._random.choice([t for t in self._tasks if t.wakes <= self.now])
        else:
            self.task = self._main
        self.task.turn.release()
