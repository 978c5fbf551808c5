import io
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from corpus import PROFILES, tool
from helpers import PROJECT, cli, recipe, rows
from s3 import Weather, proxy

import ndkeep

FILES = {path.name: path for path in PROFILES.rglob("*.nc")}


def is_delayed(name):
    return name.lstrip("BS").startswith("D")


def test_delayed_mode_replaces_real_time_and_new_times_change_nothing(folder):
    variables = {"dac": folder / "in", "table": folder / "t.lance", "kind": "all"}
    for delayed in [False, True]:
        for name in (name for name in FILES if is_delayed(name) == delayed):
            shutil.copyfile(FILES[name], f"in/{name}")
        report = ndkeep.run(PROJECT / "recipes/argo.yaml", variables)
        report.raise_for_status()
    assert (report.counts.replaced, report.counts.superseded) == (39, 39)
    superseded = {name.replace("D", "R", 1) for name in FILES if is_delayed(name)}
    assert set(rows("t.lance", "--project=")) == set(FILES) - superseded
    for path in Path("in").iterdir():
        os.utime(path, (0, 0))
    assert ndkeep.run(PROJECT / "recipes/argo.yaml", variables).version_after == report.version_after


def test_profiles_under_random_names_give_the_same_datasets_with_keys_from_their_content(folder):
    names = np.random.default_rng(17).permutation(sorted(FILES))
    for number, name in enumerate(names):
        shutil.copyfile(FILES[name], f"in/{number}.nc")
    ndkeep.run(PROJECT / "recipes/argo.yaml", {"dac": PROFILES, "table": folder / "named.lance", "kind": "all"})
    read = {
        "key": "{{ values.DATA_TYPE }} {{ values.PLATFORM_NUMBER }}-{{ values.CYCLE_NUMBER }}-{{ values.DIRECTION }}",
        # Synthetic profiles have no one mode.
        "rank": "{{ (1 if values.DATA_MODE == 'D' else 0) if values.DATA_MODE is defined else values.DATE_UPDATE }}",
    }
    report = ndkeep.run(recipe(read=read))
    assert (report.status, report.counts.superseded) == ("ok", 39)

    by_name = {name: row["variables"] for name, row in rows("named.lance").items()}
    by_content = {names[int(Path(name).stem)]: row["variables"] for name, row in rows().items()}
    assert by_content.keys() == by_name.keys()
    assert all(by_content[name] == by_name[name] for name in by_name)


def test_one_command_gives_the_good_points_of_a_region():
    ndkeep.run(recipe("**/*.nc") | {"root": str(PROFILES)}).raise_for_status()
    names = ["JULD", "LATITUDE", "LONGITUDE", "PRES", "TEMP"]
    printed = cli(
        *["scan", "t.lance", "--format=csv", f"--project={','.join(names)}"],
        "--prune=LATITUDE.values BETWEEN -60 AND 30 AND LONGITUDE.values BETWEEN -100 AND 100",
        "--where=PRES_QC = '1' AND TEMP_QC = '1' AND LATITUDE BETWEEN -60 AND 30 AND LONGITUDE BETWEEN -100 AND 100",
    ).stdout
    ours = pd.read_csv(io.StringIO(printed), dtype={"PRES": "f4", "TEMP": "f4"}, float_precision="round_trip")
    frames = []
    for path in sorted(FILES.values()):
        if "TEMP_QC" in (dataset := xr.load_dataset(path, decode_timedelta=False)):
            frame = dataset[[*names, "PRES_QC", "TEMP_QC"]].to_dataframe(["N_PROF", "N_LEVELS"]).reset_index()
            inside = frame.LATITUDE.between(-60, 30) & frame.LONGITUDE.between(-100, 100)
            frames.append(
                frame[inside & (frame.PRES_QC == b"1") & (frame.TEMP_QC == b"1")].assign(source_file=path.name)
            )
    theirs = pd.concat(frames, ignore_index=True)[ours.columns]
    assert len(ours) > 1000 and ours.source_file.nunique() < len(frames)
    pd.testing.assert_frame_equal(ours.drop(columns="JULD"), theirs.drop(columns="JULD"), check_exact=True)
    assert (abs(pd.to_datetime(ours.JULD, format="ISO8601") - theirs.JULD) < np.timedelta64(2, "us")).all()


@pytest.mark.parametrize("has_faults", [False, True])
def test_the_daily_recipe_from_s3_to_s3_gives_the_rows_of_a_local_run(bucket, folder, has_faults):
    places = ["archive", "archive", "incoming/new"]
    for number, (name, path) in enumerate(sorted(FILES.items())):
        copies = [f"{places[number % 3]}/{name}"] + [f"incoming/corrected/{min(FILES)}"] * (number == 5)
        for copy in map(Path("data").joinpath, copies):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    bucket.upload("data", "data")
    job = yaml.safe_load((PROJECT / "recipes/daily.yaml").read_text())
    local = ndkeep.run(job, {"data": folder / "data"})
    with proxy(bucket, Weather() if has_faults else lambda *_: None) as relay:
        job["table"]["storage_options"] = relay.options
        remote = ndkeep.run(job, {"data": f"{bucket.uri}/data"})
    assert (remote.status, str(remote.counts), remote.version_after) == (
        "ok",
        "183 added, 1 replaced",
        local.version_after,
    )
    assert rows(f"{bucket.uri}/data/profiles.lance", env=bucket.environment()) == rows("data/profiles.lance")


def test_the_reference_pages_run():
    assert "11 passed, 0 failed" in tool("run_reference_pages.py")
