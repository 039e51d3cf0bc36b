"""Plays a range of seeds, and prints each failure's seed and trace."""

import argparse
import faulthandler
import gc
import os
import sys
import time
from contextlib import nullcontext
from random import Random

from .guards import GUARDS, Guard
from .promises import Known
from .run import play
from .world import Weather

_HUNG_SECONDS = 60


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--traces", choices=("none", "failed", "all"), default="failed")
    parser.add_argument("--until", metavar="CHECK", help="stop once this check has failed")
    parser.add_argument("--without", choices=GUARDS, help="switch one of casgate's guards off")
    options = parser.parse_args()
    gc.freeze()
    played = failed = 0
    known = {}
    started = time.process_time()
    guard = GUARDS.get(options.without, Guard(nullcontext, lambda _: True))
    with guard.switched_off():
        for seed in range(options.start, options.stop):
            if not guard.is_needed_in(Weather(Random(seed))):
                continue
            faulthandler.dump_traceback_later(_HUNG_SECONDS, exit=True)
            findings, trace = play(seed)
            broken = [each for each in findings if not isinstance(each, Known)]
            for each in set(findings).difference(broken):
                known.setdefault(each, []).append(seed)
            played, failed = played + 1, failed + bool(broken)
            if options.traces == "all" or (broken and options.traces == "failed"):
                print(f"Trace of seed {seed}", *trace, sep="\n  ")
            for each in broken:
                print(f"Seed {seed} breaks {each}", flush=True)
            if options.until and any(each.startswith(options.until) for each in broken):
                break
    for each, seeds in known.items():
        print(f"Known, in {len(seeds)} seeds such as {seeds[0]}: {each}", file=sys.stderr)
    each = (time.process_time() - started) / max(played, 1)
    print(
        f"{failed} of {played} seeds failed, at {each * 1000:.0f} ms of CPU each.", file=sys.stderr
    )
    return bool(failed)


if os.environ.get("PYTHONHASHSEED") != "0":
    # The order of a set of paths is the order of some system calls.
    os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
sys.exit(main())
