"""Independent scripts, each of which shows one way in which data was lost or misread."""

import os
import subprocess
import sys

import pytest
from corpus import SHARED
from helpers import EXECUTABLE, PROJECT

# These take minutes or gigabytes, and run with NDKEEP_SLOW_FAULTS=1.
SLOW = set() if os.environ.get("NDKEEP_SLOW_FAULTS") else {"long_strings_unreadable"}
FOLDERS = [SHARED / "faults" / kind for kind in ["losses", "misreads"]]
SCRIPTS = [path for folder in FOLDERS for path in sorted(folder.glob("[!_]*.py")) if path.stem not in SLOW]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_fault_is_gone(script):
    settings = {"NDKEEP": EXECUTABLE, "PYTHONPATH": str(PROJECT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=os.environ | settings)
    assert done.returncode == 0, done.stdout + done.stderr
