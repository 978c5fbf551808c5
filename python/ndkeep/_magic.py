"""The `%%ndkeep` cell."""

import argparse
import shlex
from typing import Any, NoReturn

from ._answer import Answer
from ._errors import UsageError
from ._job import Job
from ._process import Place, flags
from ._report import Report
from ._run import execute
from ._table import open as open_table


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


def _cell(line: str, cell: str) -> Report | Answer:
    """Runs the recipe or the query in this cell. Paths start at the working directory.

    %%ndkeep [run|plan] [--var NAME=VALUE] [--only NAME,...] [--jobs N] [--force] [--rebuild] [--read]
    %%ndkeep sql TABLE [--param NAME=VALUE] [--version N_OR_TAG] [--memory SIZE]
    """
    words = shlex.split(line)
    # The first line makes the line numbers of errors those of the cell.
    text = "\n" + cell
    return _query(words[1:], text) if words[:1] == ["sql"] else _recipe(words, text)


def _recipe(words: list[str], text: str) -> Report:
    parser = _Parser(prog="%%ndkeep", add_help=False)
    parser.add_argument("command", nargs="?", choices=["run", "plan"], default="run")
    for option in ["--var", "--only", "--jobs"]:
        parser.add_argument(option, action="append")
    for switch in ["--force", "--rebuild", "--read"]:
        parser.add_argument(switch, action="store_true")
    options = vars(parser.parse_args(words))
    command = options.pop("command")
    report = execute(Job.of_text(text, None), command, flags(**options))
    # Otherwise "Run all" would go on to the run that the plan has just warned of.
    if command == "plan" and report.error:
        report.raise_for_status()
    return report


def _query(words: list[str], text: str) -> Answer:
    parser = _Parser(prog="%%ndkeep sql", add_help=False)
    parser.add_argument("table")
    parser.add_argument("--param", action="append")
    parser.add_argument("--version")
    parser.add_argument("--memory")
    options = vars(parser.parse_args(words))
    table = open_table(options.pop("table"), options.pop("version"))
    return Answer(Place.of(table.uri, None), flags(version=table.version, **options), text, {})


def load_ipython_extension(ipython: Any) -> None:
    """Called by `%load_ext ndkeep`."""
    ipython.register_magic_function(_cell, "cell", "ndkeep")
