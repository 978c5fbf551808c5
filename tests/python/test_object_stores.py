import json
import subprocess
from pathlib import Path

import botocore.exceptions
import pytest
from helpers import EXECUTABLE, cli, outcomes, profile, recipe, rows, save, write, write_profiles
from s3 import KEY, SECRET, Weather, proxy

import ndkeep


def remote(bucket, options=None, **step):
    table = {"storage_options": options or bucket.options()}
    return recipe(uri=f"{bucket.uri}/t.lance", table=table, **step) | {"root": bucket.uri}


def remote_rows(bucket):
    return rows(f"{bucket.uri}/t.lance", env=bucket.environment())


def local_rows():
    ndkeep.run(recipe()).raise_for_status()
    return rows()


def test_the_server_honours_conditional_writes(bucket):
    bucket.client.put_object(Bucket=bucket.name, Key="a", Body=b"1", IfNoneMatch="*")
    with pytest.raises(botocore.exceptions.ClientError, match="PreconditionFailed"):
        bucket.client.put_object(Bucket=bucket.name, Key="a", Body=b"2", IfNoneMatch="*")


def test_a_second_run_downloads_nothing_and_changes_are_mirrored(bucket):
    write_profiles(3)
    write(profile(9), "in/a b%20+é.nc")
    profile(4).to_zarr("in/store.zarr", consolidated=False)
    bucket.upload("in", "in")
    with proxy(bucket) as relay:
        job = remote(bucket, relay.options)
        assert ndkeep.run(job).counts.added == 5
        assert remote_rows(bucket) == local_rows()
        relay.requests.clear()
        assert ndkeep.run(job).counts.unchanged == 5
        assert not [path for _, path in relay.requests if path.startswith(f"/{bucket.name}/in/")]
    bucket.put("in/00.nc", Path("in/01.nc").read_bytes())
    bucket.client.delete_object(Bucket=bucket.name, Key="in/02.nc")
    (profile(4) + 0).assign(LATITUDE=1.0).to_zarr("in/store.zarr", mode="w", consolidated=False)
    bucket.upload("in/store.zarr", "in/store.zarr")
    assert outcomes(ndkeep.run(remote(bucket))) == {"00.nc": "replaced", "02.nc": "removed", "store.zarr": "replaced"}


def test_a_listing_goes_across_pages(bucket):
    for number in range(1005):
        bucket.put(f"in/{number}.nc", b"")
    for pattern in ["in/*.nc", "**/*.nc"]:
        assert ndkeep.plan(remote(bucket, files=pattern)).counts.added == 1005


def test_every_command_and_python_work_on_a_table_in_a_bucket(bucket):
    write_profiles(3)
    uri, options = f"{bucket.uri}/t.lance", bucket.options()
    job = recipe(uri=uri, table={"storage_options": options}, commit_every=1)
    job["steps"] += ["compact", {"check": {"min_datasets": 3}}, {"tag": {"tag": "a", "move": True}}, "cleanup"]
    assert ndkeep.run(job).version_after == 4
    assert ndkeep.run(job, rebuild=True).version_after == 5
    for command, arguments, said in [
        ("info", [], "3 datasets"),
        ("history", [], "rebuild"),
        ("delete", ["--filter", "LATITUDE.values[1] = 50"], "Deleted 1"),
        ("diff", ["a"], "1 removed"),
        ("restore", ["a"], "Version 7"),
        ("tag", ["a", "--remove"], "no longer"),
        ("report", [], "3 added"),
        ("verify", [], "0 problem"),
    ]:
        assert said in cli(command, uri, *arguments, env=bucket.environment()).stdout
    with ndkeep.append(uri, storage_options=options) as writer:
        writer.write(profile(3))
    table = ndkeep.open(uri, storage_options=options)
    table.compact()
    assert table.cleanup_old_versions("0s")["versions_removed"] == 8
    assert list(table.to_pandas(["LATITUDE"]).LATITUDE) == [50, 51, 52, 53]
    assert not [key for key in bucket.contents() if "/writers/" in key]


def test_credentials_come_from_the_environment_too(bucket, monkeypatch):
    for name, value in bucket.options().items():
        monkeypatch.setenv("AWS_" + name.removeprefix("aws_").upper(), value)
    write_profiles(1)
    bucket.upload("in", "in")
    assert ndkeep.run(recipe(f"{bucket.uri}/in/*", uri=f"{bucket.uri}/t.lance")).counts.added == 1
    assert ndkeep.open(f"{bucket.uri}/t.lance").count_rows() == 1


def test_passing_faults_and_lost_replies_change_nothing(bucket):
    write_profiles(12)
    write(profile(1, DOXY=1.0), "in/doxy.nc")
    profile(4).to_zarr("in/store.zarr", consolidated=False)
    bucket.upload("in", "in")
    with proxy(bucket, weather := Weather()) as relay:
        job = remote(bucket, relay.options, commit_every=4)
        report = ndkeep.run(job | {"steps": [*job["steps"], "compact"]})
    report.raise_for_status()
    assert set(weather.faults) == {503, "cut", "drop"}
    assert (report.counts.added, report.version_after) == (14, 6)
    assert remote_rows(bucket) == local_rows()


def test_an_object_that_stays_unreadable_fails_alone(bucket, monkeypatch, capsys):
    monkeypatch.setenv("NDKEEP_LOG", "debug")
    write_profiles(3)
    bucket.upload("in", "in")
    faults = {"00.nc": 403, "01.nc": "cut"}
    with proxy(bucket, lambda method, path: faults.get(path.rsplit("/")[-1])) as relay:
        report = ndkeep.run(remote(bucket, relay.options | {"client_max_retries": "1"}))
    assert outcomes(report) == {"00.nc": "unreadable", "01.nc": "unreadable", "02.nc": "added"}
    log = capsys.readouterr().err
    assert "a reply was cut short" in log and "in/00.nc: failed" in log
    assert SECRET not in log and KEY not in log
    assert not [
        key for key, content in bucket.contents().items() if SECRET.encode() in content or KEY.encode() in content
    ]


@pytest.mark.parametrize("failing", ["prefix=in", "t.lance"])
@pytest.mark.parametrize("status", [403, 500])
def test_a_failed_listing_is_no_empty_folder_and_no_secret_shows(bucket, failing, status):
    write_profiles(2)
    bucket.upload("in", "in")
    ndkeep.run(remote(bucket)).raise_for_status()
    with proxy(bucket, lambda method, path: status if failing in path else None) as relay:
        job = save(remote(bucket, relay.options | {"client_max_retries": "1"}))
        done = cli("run", job, "-v", "--force", "--json", "--report", "r.html", "--report", "r.xml", code=1)
    assert json.loads(done.stdout)["status"] == "stopped"
    texts = [done.stdout, done.stderr, Path("r.html").read_text(), Path("r.xml").read_text(), str(bucket.contents())]
    assert not [text for text in texts if SECRET in text or KEY in text]
    assert len(remote_rows(bucket)) == 2


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_eight_shards_with_different_schemas_give_the_datasets_of_one_run(bucket, place):
    for number in range(32):
        dataset = profile(number, **{f"extra{number % 11}": number}, COUNT=number * 2**number)
        write(dataset, f"in/{number}.nc", encoding={"COUNT": {"dtype": "int16" if number < 10 else "int64"}})
    uri = "shared.lance" if place == "disk" else f"{bucket.uri}/t.lance"
    job = save(recipe(uri=uri, table={"storage_options": bucket.options()}, commit_every=2))
    command = [EXECUTABLE, "run", job, "--json", "--jobs=1"]
    shards = [subprocess.Popen([*command, f"--shard={n}/8"], stdout=subprocess.PIPE) for n in range(1, 9)]
    reports = [json.loads(shard.communicate()[0]) for shard in shards]
    assert [report["error"] or report["status"] for report in reports] == ["ok"] * 8
    assert sum(report["steps"][0]["counts"]["added"] for report in reports) == 32
    assert rows(uri, env=bucket.environment()) == local_rows()
