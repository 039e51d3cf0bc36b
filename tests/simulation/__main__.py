"""Plays a range of seeds, and prints each failure's seed and trace."""

import argparse
import faulthandler
import os
import sys
import time
from contextlib import nullcontext

from .guards import GUARDS
from .run import play

_HUNG_SECONDS = 60


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--traces", choices=("none", "failed", "all"), default="failed")
    parser.add_argument("--first", action="store_true", help="stop at the first failure")
    parser.add_argument("--without", choices=GUARDS, help="switch one of casgate's guards off")
    options = parser.parse_args()
    played = failed = 0
    started = time.process_time()
    with GUARDS[options.without]() if options.without else nullcontext():
        for seed in range(options.start, options.stop):
            faulthandler.dump_traceback_later(_HUNG_SECONDS, exit=True)
            broken, trace = play(seed)
            played, failed = played + 1, failed + bool(broken)
            if options.traces == "all" or (broken and options.traces == "failed"):
                print(f"Trace of seed {seed}", *trace, sep="\n  ")
            for each in broken:
                print(f"Seed {seed} breaks {each}", flush=True)
            if broken and options.first:
                break
    each = (time.process_time() - started) / max(played, 1)
    print(
        f"{failed} of {played} seeds failed, at {each * 1000:.0f} ms of CPU each.", file=sys.stderr
    )
    return bool(failed)


if os.environ.get("PYTHONHASHSEED") != "0":
    # The order of a set of paths is the order of some system calls.
    os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
sys.exit(main())
