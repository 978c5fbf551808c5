"""Runs a recipe on a Dask cluster, step by step, and merges the reports of its shards."""

import dataclasses
import os
import time
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import distributed

from ._errors import NdkeepError, UsageError, explained
from ._job import Job
from ._process import flags
from ._progress import Progress

Json = dict[str, Any]

# How often a shard is run again after its process has died.
_RETRIES = 2
_SLOWEST_FILES = 5
_WORST_LAST = ["ok", "files_failed", "interrupted", "stopped"]


def _run_shard(job: Job, arguments: Sequence[str], cancelled: distributed.Event) -> Any:
    def watch(_: object) -> None:
        if cancelled.is_set():
            raise NdkeepError("the run was interrupted")

    watch(None)
    return job.call("run", arguments, watch)


class Cluster:
    def __init__(self, client: distributed.Client, job: Job, arguments: Sequence[str]) -> None:
        # Every shard must see the same `today`, also around midnight.
        now = os.environ.get("NDKEEP_NOW", datetime.now(UTC).isoformat())
        # By the group, `ndkeep undo` finds all shards from the id of any one.
        job = dataclasses.replace(job, settings={"NDKEEP_NOW": now, "NDKEEP_RUN_GROUP": uuid.uuid4().hex})
        self._steps: list[Json] = job.call("validate", [])[0]["steps"]
        if job.path:
            job = dataclasses.replace(job, text=Path(job.path).read_bytes().decode(errors="surrogateescape"))
        self._client, self._job, self._arguments = client, job, arguments

    def run(self, only: Sequence[str], shards: int | None, progress: Progress | None) -> Json:
        if unknown := {name.strip() for name in only} - {step["name"] for step in self._steps}:
            raise UsageError(explained(f"the recipe has no step {min(unknown)}", "correct `only`"))
        shards = shards or sum(self._client.nthreads().values()) or 1
        started, reports, steps = time.monotonic(), [], []
        for position, step in enumerate(self._steps):
            if only and step["name"] not in map(str.strip, only):
                continue
            reads_files = step["allowed_failures"] is not None
            parts = [f"{number + 1}/{shards}" for number in range(shards)] if reads_files else [None]
            calls = [[*self._arguments, *flags(step_position=position, shard=part)] for part in parts]
            results = self._gather(step["name"], calls, progress)
            reports += results
            if ran := [done for report in results for done in report["steps"]]:
                steps.append(_merge_step(ran, step["allowed_failures"]))
            if any(report["error"] for report in results):
                break
        return _merge(reports, steps) | {"seconds": time.monotonic() - started}

    def _gather(self, name: str, calls: Sequence[Sequence[str]], progress: Progress | None) -> list[Json]:
        """Dask runs the task of a lost worker again, which is safe because a run can be repeated."""
        started, cancelled = time.monotonic(), distributed.Event(f"ndkeep-{uuid.uuid4()}", self._client)
        futures = [
            self._client.submit(_run_shard, self._job, call, cancelled, key=f"ndkeep-{uuid.uuid4()}", retries=_RETRIES)
            for call in calls
        ]
        reports: list[Json] = []
        try:
            for future in distributed.as_completed(futures, loop=self._client.loop):
                reports.append(future.result())
                future.release()  # Or the loss of its worker would run it again.
                if progress:
                    state = {"done": len(reports), "total": len(calls), "seconds": time.monotonic() - started}
                    progress.show({"label": f"{name}: shards", **state})
        except BaseException:
            cancelled.set()
            self._client.cancel(futures)
            raise
        finally:
            if progress:
                progress.clear()
        return reports


def _unique(items: Sequence[Json]) -> list[Json]:
    return list({tuple(item.items()): item for item in items}.values())


def _merge_step(shards: Sequence[Json], allowance: Mapping[str, float] | None) -> Json:
    merged = dict(shards[0])
    merged["counts"] = {name: sum(shard["counts"][name] for shard in shards) for name in merged["counts"]}
    for name in ["matched", "excluded", "not_reached"]:
        merged[name] = sum(shard[name] for shard in shards)
    for name in ["warnings", "schema_changes"]:
        merged[name] = _unique([item for shard in shards for item in shard[name]])
    merged["files"] = sorted((file for shard in shards for file in shard["files"]), key=lambda file: file["path"])
    merged["seconds"] = max(shard["seconds"] for shard in shards)  # They run side by side.
    times = [file for shard in shards for file in shard["slowest_files"]]
    merged["slowest_files"] = sorted(times, key=lambda file: -file["seconds"])[:_SLOWEST_FILES]
    if allowance:  # It counts for the step as a whole.
        merged["allowed_failures"] = int(allowance.get("count", allowance.get("share", 0) * merged["matched"] + 1e-9))
    return merged


def _merge_fixes(reports: Sequence[Json]) -> list[Json]:
    """Each shard has counted in the table as it was at its end, so the latest count is the whole."""
    in_order = sorted(reports, key=lambda report: report["version_after"] or 0)
    return list({fix["name"]: fix for report in in_order for fix in report["fixes"]}.values())


def _merge(reports: Sequence[Json], steps: list[Json]) -> Json:
    worst = max(reports, key=lambda report: _WORST_LAST.index(report["status"]))
    too_many_failed = any(step["counts"]["failed"] > step["allowed_failures"] for step in steps)
    fixes = _merge_fixes(reports)
    warnings = [warning for report in reports for warning in report["warnings"]]
    for fix in fixes:
        if fix["datasets"] == 0 and not worst["error"]:
            warnings.append({"kind": "fix_unused", "message": f"no dataset has the fix {fix['name']}"})
    return reports[0] | {
        "status": worst["status"] if worst["error"] else "files_failed" if too_many_failed else "ok",
        "error": worst["error"],
        "started": min(report["started"] for report in reports),
        "version_before": min(report["version_before"] or 0 for report in reports) or None,
        "version_after": max(report["version_after"] or 0 for report in reports) or None,
        "commit_retries": sum(report["commit_retries"] for report in reports),
        "warnings": _unique(warnings),
        "fixes": fixes,
        "steps": steps,
    }
