"""Plays one seed from its first file to the check of the promises."""

import fcntl
import os
import random
import shutil
import sqlite3
import tempfile
import traceback
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from unittest.mock import patch

from . import promises
from .agents import Agent
from .record import Record
from .scheduler import Endless
from .seam import Killed, Seam
from .server import Server
from .world import World

_AGENTS = (("alice", "amir", "anna"), ("bob", "bea", "bo"), ("carol", "cy", "cleo"))


def play(seed):
    """Return the promises that a seed broke, and its trace."""
    image = _empty_store()
    with _place_for(seed) as root:
        world = World(seed, root)
        random.seed(seed)
        try:
            with Seam(world).installed():
                broken = list(promises.broken(_run(world, image)))
        except (Exception, Endless) as error:
            broken = [f"error: {error!r}"]
            world.trace.append(traceback.format_exc())
        finally:
            world.kill_all()
            world.disk.close()
    return broken, world.trace


def _run(world, image):
    random = world.random
    stores = [f"{world.disk.root}/{index}.db" for index in range(world.weather.stores)]
    for store in stores:
        world.disk.add_database(store, image)
    with world.as_another_program():
        world.outsider.make_files()
    teams = [
        [
            Agent(world, name, stores[index % len(stores)])
            for name in names[: random.choice((1, 1, 1, 3))]
        ]
        for index, names in enumerate(_AGENTS[: random.randint(2, 3)])
    ]
    world.is_calm = False
    world.scheduler.run([partial(_serve, world, team) for team in teams])
    world.is_calm = True
    if world.weather.power_cuts:
        world.cut_power()
    with world.as_another_program():
        world.outsider.finish()
    world.kill_all()
    world.start_process("audit")
    return Record(world, [agent for team in teams for agent in team], stores)


def _serve(world, team):
    """Have one server answer its agents, and start it again whenever it dies."""
    server = None
    for _ in range(world.random.randint(3, 5) if len(team) == 1 else 4):
        server = server or _start(world, team)
        agents = world.random.sample(team, world.random.randint(1, len(team)))
        calls = [agent.next_call() for agent in agents]
        _exchange(world, server, calls)
        if not world.process.alive:
            server = None
        world.scheduler.sleep(world.random.choice((0, 0, 0.002)))


def _exchange(world, server, calls):
    """Send calls at the same time, and deliver the replies that their agents still wait for."""
    for call in calls:
        world.log(f"{call.agent.name} sends {call.tool} {call.arguments}")
    given_up = [call for call in calls if world.random.random() < world.weather.cancels]
    in_time = [call for call in given_up if world.random.random() < 0.3]
    world.start_turn()
    started, replies = world.scheduler.now, {}
    with suppress(Killed):
        for call, reply in server.answer(calls, cancelled=in_time):
            if world.process.alive and call not in given_up:
                reply.learn()
                replies[call] = reply
                world.log(f"{call.agent.name} gets {reply.text!r}")
    for call in calls:
        if call not in replies:
            world.log(f"{call.agent.name} gets no reply")
        call.waited = world.scheduler.now - started > 1
        call.agent.hear(call, replies.get(call))


def _start(world, team):
    for agent in team:
        agent.note_restart()
    while True:
        world.start_process(f"server {team[0].name[0].upper()}")
        world.log("starts")
        with suppress(Killed):
            return Server(world.folder, team[0].store)


@cache
def _empty_store():
    """Making the tables would take longer than the rest of a seed."""
    with tempfile.TemporaryDirectory(dir=_home()) as folder:
        with patch("secrets.token_bytes", bytes):
            Server(folder, f"{folder}/store").close()
        with closing(sqlite3.connect(f"{folder}/store")) as database:
            return database.serialize()


def _home():
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
    home = os.path.realpath(f"{memory}/casgate-simulation-{os.getuid()}")
    os.makedirs(home, mode=0o700, exist_ok=True)
    return home


@contextmanager
def _place_for(seed):
    """A seed always has the same folder, since versions and the order of sets depend on paths."""
    root = f"{_home()}/{seed}"
    with open(f"{_home()}/lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, seed)
        shutil.rmtree(root, ignore_errors=True)
        os.mkdir(root)
        try:
            yield root
        finally:
            shutil.rmtree(root)
