"""Real files and independent checkers. NDKEEP_SHARED names the folder that has them in `corpus/` and `tools/`."""

import os
import subprocess
import sys
from pathlib import Path

from helpers import PROJECT, recipe

SHARED = Path(os.environ["NDKEEP_SHARED"]).resolve()
CORPUS = SHARED / "corpus"
GROUPS = sorted(path.name for path in CORPUS.iterdir() if path.is_dir())
PROFILES = CORPUS / "argo-profiles"


def netcdf_files(group):
    return {path.name: path for path in (CORPUS / group).rglob("*") if path.suffix in {".nc", ".nc4", ".cdf"}}


NETCDF_GROUPS = [group for group in GROUPS if netcdf_files(group)]


def group_recipe(group, **options):
    return recipe("**/*", "ingest", **options) | {"root": str(CORPUS / group)}


def tolerant(group, **options):
    return group_recipe(group, table={"casting": "rescue"}, read={"key": "{{ file.path }}"}, **options)


def tool(name, *arguments):
    settings = os.environ | {"PYTHONPATH": str(PROJECT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, SHARED / "tools" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
