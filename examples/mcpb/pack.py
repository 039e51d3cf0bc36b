"""Packs this checkout as a Claude Desktop bundle: python examples/mcpb/pack.py [OUTPUT]

Needs pip and npx. The bundle holds casgate's wheel; the client's uv installs its dependencies.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKER = "@anthropic-ai/mcpb@2"
PROJECT = """\
[project]
name = "casgate-bundle"
version = "0"
requires-python = ">=3.11"
dependencies = ["casgate"]

[tool.uv.sources]
casgate = {{ path = "{wheel}" }}
"""


def pack(output: Path) -> None:
    npx = shutil.which("npx") or sys.exit("The packer needs npx, which comes with Node.js.")
    with tempfile.TemporaryDirectory() as scratch:
        source, bundle = Path(scratch, "source"), Path(scratch, "bundle")
        # setuptools would add whatever an earlier build left in build/ to the wheel.
        leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "node_modules", "venv")
        shutil.copytree(HERE.parents[1], source, ignore=leftovers)
        build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", bundle, source]
        subprocess.run(build, check=True)
        (wheel,) = bundle.glob("*.whl")
        (bundle / "pyproject.toml").write_text(PROJECT.format(wheel=wheel.name))
        for name in ("manifest.json", "main.py"):
            shutil.copy(HERE / name, bundle)
        subprocess.run([npx, "--yes", PACKER, "pack", bundle, output], check=True)


if __name__ == "__main__":
    pack(Path(sys.argv[1] if len(sys.argv) > 1 else "casgate.mcpb").resolve())
