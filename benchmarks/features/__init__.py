"""What everything.py times. An entry makes inputs of a given size, and returns the work to time."""

import sys
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
for subject in "cases", "running", "results", "trust", "media", "traces":
    import_module(f"features.{subject}")
