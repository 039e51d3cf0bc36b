"""The package as users get it, installed away from the checkout."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from harness import REPOSITORY

NOT_SHIPPED = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "node_modules")
OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.posix
def test_an_installed_copy_runs_the_demo(tmp_path):
    """It comes from git where there is one, since pip then builds the same wheel from less."""
    origin = copy = shutil.copytree(REPOSITORY, tmp_path / "copy", ignore=NOT_SHIPPED)
    if shutil.which("git"):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for step in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "test")):
            run("git", *step, cwd=copy)
        origin = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", tmp_path, origin)
    shipped = {
        path.relative_to(copy)
        for top in ("client", "server", "store", "tools")
        for path in (copy / top).rglob("*")
        if path.is_file()
    }
    shutil.rmtree(copy)

    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        *OFFLINE,
        *tmp_path.glob("*.whl"),
    )
    (packages,) = environment.glob("lib/*/site-packages")
    assert [path for path in shipped if not (packages / "casgate" / path).exists()] == []
    # The dependencies are borrowed. A folder named this way brings no editable install with it.
    (packages / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    # A user's own `tools` must not get in the way.
    (tmp_path / "tools.py").write_text("raise SystemExit('the wrong tools')")

    printed = run(environment / "bin" / "casgate", "demo", "--agents", "2", "--json", cwd=tmp_path)
    landed = {each["scenario"]: each["landed"] for each in json.loads(printed)["scenarios"]}
    assert (landed["no_gate"], landed["gate"]) == (1, 2)
