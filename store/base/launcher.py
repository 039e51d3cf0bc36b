"""Names the command that starts this installation."""

import os
import shutil
import sys
import sysconfig


def launcher() -> list[str]:
    """Name this installation by absolute path, since it is on no app's or agent's PATH."""
    if script := shutil.which("casgate", path=sysconfig.get_path("scripts")):
        return [os.path.abspath(script)]
    # -P keeps Python from importing files in the client's working folder, where agents write.
    return [sys.executable, "-P", "-m", "casgate.server"]
