"""What a user tries first with an executable. `scripts/test-wheel` runs this on the standalone one too."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import PROJECT, cli, recipe, rows, save, values


@pytest.mark.parametrize("flag", ["--version", "-V"])
def test_the_version_names_the_libraries(flag):
    manifest = tomllib.loads((PROJECT / "Cargo.toml").read_text())
    versions = dict(line.split(" ") for line in cli(flag).stdout.splitlines())
    assert list(versions) == ["ndkeep", "Lance", "libnetcdf", "HDF5"]
    assert versions["ndkeep"] == manifest["workspace"]["package"]["version"]
    assert f"={versions['Lance']}" == manifest["dependencies"]["lance"]["version"]
    assert re.match(r"4\.\d+\.\d+", versions["libnetcdf"])
    assert re.fullmatch(r"[12]\.\d+\.\d+", versions["HDF5"])


def completed_by_bash(*words):
    script = """
        source completions.bash
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _ndkeep ndkeep "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    Path("completions.bash").write_text(cli("completions", "bash").stdout)
    return subprocess.run(["bash", "-c", script, "bash", *words], capture_output=True, text=True).stdout.split()


def test_bash_completes_commands_and_flags():
    assert completed_by_bash("ndkeep", "re") == ["restore", "report"]
    assert completed_by_bash("ndkeep", "run", "--on") == ["--only"]
    listed = re.findall(r"^  ([a-z-]+)  ", cli("--help").stdout.split("Options:")[0], re.MULTILINE)
    assert {word for word in completed_by_bash("ndkeep", "") if word[0] != "-"} == set(listed)


@pytest.mark.parametrize("shell", ["zsh", "fish", "PowerShell", "elvish"])
def test_other_shells_have_completions(shell):
    assert "cleanup" in cli("completions", shell).stdout


def test_an_unknown_shell_is_refused_with_the_known_ones():
    assert "bash, elvish, fish" in cli("completions", "tcsh", code=2).stderr


def test_a_format_plugin_loads():
    os.mkdir("plugins")
    source = PROJECT / "plugins/api/examples/hgt.c"
    include = PROJECT / "plugins/api/include"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{include}", "-o", "plugins/hgt.so", source], check=True)
    np.array([1, 2, 3, 4], ">i2").tofile("in/N00E000.hgt")
    cli("run", save(recipe()), "--plugin-dir", "plugins")
    assert values(rows()["N00E000.hgt"])["elevation"] == [1, 2, 3, 4]
