"""Follows docs/tutorial.md as a reader would, and holds it to the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from helpers import EXECUTABLE, PROJECT

BLOCK = re.compile(r"(?:`(?P<name>[\w.]+)`:\n\n)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", re.MULTILINE)
# The time and id in a line of `history`, and sizes, which depend on the libraries that wrote the files.
VARYING = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  [0-9a-f]{8}|[\d.]+ KiB|(?<= )\d{4,}(?= bytes|$)", re.MULTILINE)


def shell(command):
    path = os.pathsep.join([str(Path(EXECUTABLE).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"PATH": path, "PYTHONPATH": str(PROJECT / "python"), "MPLBACKEND": "agg"}
    done = subprocess.run(
        command, shell=True, env=os.environ | settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


def test_the_tutorial_gives_the_output_that_it_shows(tmp_path, monkeypatch):
    # `scripts/test-wheel` runs this file without conftest.py.
    monkeypatch.chdir(tmp_path)
    for block in BLOCK.finditer((PROJECT / "docs/tutorial.md").read_text()):
        if block["name"]:
            Path(block["name"]).write_text(block["text"])
        elif block["language"] == "cron":
            job = block["text"].split(maxsplit=5)[5].replace("/srv/cruise", str(tmp_path))
            assert shell(job) == ""
        else:
            assert block["language"] == "console"
            for command, shown in COMMAND.findall(block["text"]):
                assert VARYING.sub("*", shell(command)) == VARYING.sub("*", shown), command
    assert "11 unchanged" in Path("latest.html").read_text()
    assert Path("section.png").read_bytes().startswith(b"\x89PNG")
