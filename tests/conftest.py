import os
from functools import partial

import helpers
import pytest
import web
from s3 import bucket, s3_server  # noqa: F401 (fixtures)

import ndkeep

# Every variable of two or more numbers is tiled, and one on the tests' usual dimensions has several tiles.
SMALL_TILES = {
    "tile_threshold": 2,
    "tile_shape": {"time": 2, "depth": 2, "lat": 2, "lon": 3, "x": 3, "y": 2, "z": 7, "p": 50},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, request):
    if "layout" in request.fixturenames:
        request.getfixturevalue("layout")  # Before any fixture makes a table.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "in").mkdir()
    return tmp_path


@pytest.fixture
def server(folder):
    """Serves the folder `in`."""
    with web.serving(folder / "in") as server:
        yield server


@pytest.fixture(params=["rows", "tiles"])
def layout(request, monkeypatch):
    """Runs a test on both layouts, whether its tables come from recipes or from Python's writer."""
    if request.param == "tiles":
        monkeypatch.setattr(helpers, "TABLE_KEYS", {"layout": "tiles", **SMALL_TILES})
        monkeypatch.setattr(ndkeep, "create", partial(ndkeep.create, layout="tiles", **SMALL_TILES))
        monkeypatch.setattr(ndkeep, "append", partial(ndkeep.append, **SMALL_TILES))
    return request.param
