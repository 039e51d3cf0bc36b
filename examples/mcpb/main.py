"""The bundle's entry point. A manifest cannot add a flag on a condition, so this does."""

import os
import sys

from casgate.server.cli import main

flags = ["--read-only"] if os.environ.get("READ_ONLY") == "true" else []
sys.exit(main(["serve", *sys.argv[1:], *flags]))
