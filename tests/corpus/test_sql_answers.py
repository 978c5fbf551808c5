"""SQL on real files gives what xarray computes from them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from corpus import netcdf_files, tolerant

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore:the datasets disagree on the units")


def answer(group, query):
    ndkeep.run(tolerant(group)).raise_for_status()
    return ndkeep.open("t.lance").sql(query).to_pandas()


def frames(group, names, **options):
    for name, path in netcdf_files(group).items():
        with xr.open_dataset(path, decode_timedelta=False, **options) as dataset:
            if set(names) <= set(dataset.variables):
                variables = [dataset.variables[each] for each in names]
                sizes = {dim: size for variable in variables for dim, size in variable.sizes.items()}
                columns = {
                    each: variable.set_dims(sizes).values.ravel()
                    for each, variable in zip(names, variables, strict=True)
                }
                yield pd.DataFrame(columns).assign(source_file=name)


def assert_agree(ours, theirs):
    assert len(ours) > 10
    pd.testing.assert_frame_equal(ours, theirs.reset_index(), check_dtype=False, rtol=1e-9)


def test_the_mean_argo_profile_of_each_hemisphere():
    ours = answer(
        "argo-profiles",
        """SELECT LATITUDE > 0 AS north, floor(PRES / 128) AS layer, count(TEMP) AS n, avg(TEMP) AS mean FROM points
           WHERE TEMP_QC = '1' AND PRES >= 0 AND LATITUDE IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2""",
    )
    points = pd.concat(frames("argo-profiles", ["PRES", "TEMP", "TEMP_QC", "LATITUDE"]))
    good = points[(points.TEMP_QC == b"1") & (points.PRES >= 0) & points.LATITUDE.notna()]
    good = good.assign(north=good.LATITUDE > 0, layer=np.floor(good.PRES / 128), TEMP=good.TEMP.astype("f8"))
    assert_agree(ours, good.groupby(["north", "layer"]).TEMP.agg(n="count", mean="mean"))


def test_the_monthly_temperatures_of_each_mooring():
    ours = answer(
        "imos-moorings",
        """SELECT source_file_ AS source_file, date_trunc('month', TIME) AS month, count(TEMP) AS n, avg(TEMP) AS mean
           FROM points WHERE TEMP > 0 GROUP BY 1, 2 ORDER BY 1, 2""",
    )
    points = pd.concat(frames("imos-moorings", ["TEMP", "TIME"])).query("TEMP > 0")
    # A time in days is not exact, and xarray keeps the nanoseconds of its error.
    months = points.TIME.dt.round("us").dt.to_period("M").dt.start_time
    points = points.assign(month=months, TEMP=points.TEMP.astype("f8"))
    assert_agree(ours, points.groupby(["source_file", "month"]).TEMP.agg(n="count", mean="mean"))


def test_the_weighted_mean_of_each_model_file():
    ours = answer(
        "cmip",
        """SELECT source_file, sum(tas * cos(radians(lat))) / sum(cos(radians(lat))) AS mean FROM points
           WHERE tas IS NOT NULL AND lon > 100 GROUP BY 1 ORDER BY 1""",
    )
    means = {}
    for name, path in sorted(netcdf_files("cmip").items()):
        if "tas" in (dataset := xr.load_dataset(path, decode_times=False)):
            tas = dataset.tas.astype("f8").where(dataset.lon > 100, drop=True)
            means[name] = float(tas.weighted(np.cos(np.radians(dataset.lat.astype("f8")))).mean())
    assert_agree(ours, pd.Series(means, name="mean").rename_axis("source_file"))
