"""Puts a Python process on the layer of apfs.py as it starts."""

import os
import sys

sys.path.append(os.path.dirname(os.path.dirname(__file__)))
__import__("apfs").install(os.environ["APFS_FOLDER"])
