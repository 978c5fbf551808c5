"""Runs and plans recipes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import UsageError, explained
from ._job import Job
from ._process import StrPath, flags
from ._progress import Progress
from ._report import Report

if TYPE_CHECKING:
    from distributed import Client

Recipe = StrPath | Mapping[str, Any]


def _names(only: str | Sequence[str] | None) -> list[str]:
    return only.split(",") if isinstance(only, str) else list(only or [])


def execute(job: Job, command: str, arguments: Sequence[str], *, progress: bool = True) -> Report:
    with Progress() as display:
        return Report._of(job.call(command, arguments, display.show if progress else None))


def run(
    recipe: Recipe,
    vars: Mapping[str, object] | None = None,
    *,
    only: str | Sequence[str] | None = None,
    jobs: int | None = None,
    force: bool = False,
    rebuild: bool = False,
    progress: bool = True,
    client: "Client | None" = None,
    shards: int | None = None,
) -> Report:
    """Runs a recipe, given as a path or as a dict whose paths start at the working directory.

    A wrong recipe raises `UsageError`. What stops a run or fails a file is in the report. With a Dask `client`,
    each step that reads files is divided into `shards`, by default one for each of the cluster's threads.
    """
    job = Job.of(recipe, vars)
    if client is None and shards is None:
        return execute(job, "run", flags(only=_names(only), jobs=jobs, force=force, rebuild=rebuild), progress=progress)
    if client is None or (shards is not None and shards < 1):
        raise UsageError(explained("`shards` needs a client, and is at least 1", "pass a distributed.Client"))
    if rebuild:
        raise UsageError(explained("a rebuild cannot run in shards", "leave `client` out, or load a new table"))
    from ._shards import Cluster

    cluster = Cluster(client, job, flags(only=_names(only), jobs=jobs or 1, force=force))
    return Report._of(cluster.run(_names(only), shards, Progress() if progress else None))


def plan(
    recipe: Recipe,
    vars: Mapping[str, object] | None = None,
    *,
    only: str | Sequence[str] | None = None,
    jobs: int | None = None,
    force: bool = False,
    read: bool = False,
    progress: bool = True,
) -> Report:
    """Says what `run` would do, and writes nothing. With `read`, it also finds the files that would fail."""
    arguments = flags(only=_names(only), jobs=jobs, force=force, read=read)
    return execute(Job.of(recipe, vars), "plan", arguments, progress=progress)
