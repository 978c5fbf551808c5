"""What a worker puts into TMPDIR goes with the worker."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest
from helpers import EXECUTABLE, profile, recipe, save, wait_until, write


@pytest.mark.parametrize("victim", ["worker", "run"])
def test_a_kill_while_a_file_is_unpacked_leaves_no_copy(victim):
    write(profile(), "a.nc", format="NETCDF3_CLASSIC")
    # 12 GiB, which is never unpacked to its end.
    Path("in/a.nc.gz").write_bytes(gzip.compress(Path("a.nc").read_bytes()) + gzip.compress(bytes(64 << 20)) * 192)
    scratch = Path("tmp").absolute()
    scratch.mkdir()
    with subprocess.Popen([EXECUTABLE, "run", save(recipe())], env=os.environ | {"TMPDIR": str(scratch)}) as run:
        wait_until(lambda: any(path.is_file() for path in scratch.rglob("*")))
        if victim == "run":
            run.kill()
        else:
            subprocess.run(["pkill", "-KILL", "-P", str(run.pid)], check=True)
    wait_until(lambda: not any(scratch.iterdir()))
    assert run.returncode == (-9 if victim == "run" else 3)
