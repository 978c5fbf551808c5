"""The `%%ndkeep` cell."""

import argparse
import shlex
from typing import Any, NoReturn

from ._errors import UsageError
from ._job import Job
from ._process import flags
from ._report import Report
from ._run import execute


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


def _cell(line: str, cell: str) -> Report:
    """Runs the recipe in this cell. Its paths start at the working directory.

    %%ndkeep [run|plan] [--var NAME=VALUE] [--only NAME,...] [--jobs N] [--force] [--rebuild] [--read]
    """
    parser = _Parser(prog="%%ndkeep", add_help=False)
    parser.add_argument("command", nargs="?", choices=["run", "plan"], default="run")
    for option in ["--var", "--only", "--jobs"]:
        parser.add_argument(option, action="append")
    for switch in ["--force", "--rebuild", "--read"]:
        parser.add_argument(switch, action="store_true")
    options = vars(parser.parse_args(shlex.split(line)))
    # The first line makes the line numbers of errors those of the cell.
    return execute(Job.of_text("\n" + cell, None), options.pop("command"), flags(**options))


def load_ipython_extension(ipython: Any) -> None:
    """Called by `%load_ext ndkeep`."""
    ipython.register_magic_function(_cell, "cell", "ndkeep")
