"""`python -m casgate.server` works where the `casgate` script is not on the PATH."""

import sys

from .cli import main

sys.exit(main())
