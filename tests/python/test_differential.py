import subprocess
import sys

import pytest
from helpers import PROJECT


@pytest.mark.parametrize("first", [0, 200], ids=["fast readers", "libnetcdf"])
def test_random_files_give_the_arrays_that_were_written(first):
    command = [sys.executable, "-B", PROJECT / "benches/differential", "--first", str(first), "--cases", "100"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "100 files, 0 differences\n", done.stdout + done.stderr
