"""What queries mean, and what they refuse."""

import datetime
import os
import re
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import xarray as xr
from helpers import cli, processes, profile, recipe, write, write_profiles

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


def load(**options):
    ndkeep.run(recipe(**options)).raise_for_status()
    return ndkeep.open("t.lance")


@pytest.fixture
def table():
    """Six profiles of 3, 4, 5, 6, 3 and 4 depths."""
    write_profiles(6)
    return load(commit_every=4)


def ask(table, query, **params):
    return [tuple(row.values()) for row in pa.table(table.sql(query, params)).to_pylist()]


def refusal(query, *arguments):
    done = cli("sql", "t.lance", query, *arguments, code=2)
    assert done.stdout == "" and "hint: " in done.stderr
    return done.stderr


def test_the_text_of_a_statement_fixes_its_points(table):
    assert ask(table, "SELECT count(*) FROM (SELECT TEMP FROM points)") == [(25,)]
    assert ask(table, "SELECT count(*) FROM (SELECT LATITUDE FROM points)") == [(6,)]
    assert ask(table, "SELECT count(LATITUDE) FROM points WHERE TEMP > 0 OR TRUE") == [(25,)]
    assert ask(table, "SELECT count(LATITUDE) FROM points('TEMP')") == [(25,)]
    assert ask(table, "SELECT count(*) AS TEMP FROM points WHERE LATITUDE > 0") == [(6,)]
    assert list(table.sql("SELECT * FROM points('TEMP')").to_pandas()) == [
        "TEMP",
        "LATITUDE",
        "LONGITUDE",
        "TIME",
        "depth",
    ]
    assert list(table.sql("SELECT * FROM points('TIME')").to_pandas()) == ["TIME", "LATITUDE", "LONGITUDE"]
    for query in ["SELECT * FROM points", "SELECT count(*) FROM points", "SELECT source_file FROM points"]:
        assert "points('TEMP')" in refusal(query)


def test_points_know_their_file_and_their_index(table):
    query = "SELECT source_file, attrs.station, source.path, depth_index, TEMP FROM points WHERE depth = 50"
    assert ask(table, query) == [("03.nc", "S3", "in/03.nc", 5, 3.5)]


def test_grids_broadcast_and_strangers_do_not():
    grid = xr.Dataset(
        {"sst": (("lat", "lon"), np.ones((2, 3))), "gain": ("band", [1, 2])}, {"lat": [5, 6], "lon": [1, 2, 3]}
    )
    write(grid, "in/grid.nc")
    assert ask(load(), "SELECT lon, lat FROM points") == [(lon, lat) for lat in [5, 6] for lon in [1, 2, 3]]
    assert re.search(r"grid\.nc.*sst\(lat, lon\) and gain\(band\)", refusal("SELECT sst, gain FROM points"))


def test_a_variable_wins_a_name():
    write(profile(source=7, attrs=8, source_file=9), "in/a.nc")
    query = "SELECT source, attrs, source_file, source_.path, attrs_.station, source_file_ FROM points"
    with pytest.warns(ndkeep.NdkeepWarning, match="the file's name is source_file_"):
        assert ask(load(), query) == [(7, 8, 9, "in/a.nc", "S0", "a.nc")]


def test_numbers_compare_as_they_print():
    write(
        xr.Dataset({"x": ("n", np.array([55.1, -0.0, 0, -0.2, np.inf], "f4")), "QC": ("n", list("11411"))}), "in/a.nc"
    )
    table = load()
    assert ask(table, "SELECT n FROM points WHERE x = 55.1") == [(0,)]
    assert ask(table, "SELECT n FROM points WHERE x IN (55.1, 0)") == [(0,), (1,), (2,)]
    assert ask(table, "SELECT round(x), count(*) FROM points WHERE x < 1 GROUP BY 1") == [(0, 3)]
    assert ask(table, "SELECT n FROM points WHERE QC = 4") == [(2,)]


def test_arithmetic_neither_wraps_nor_makes_nan():
    small = np.array([200, 1, 0], "u1")
    write(xr.Dataset({"u": ("n", small), "x": ("n", np.array([-99.9, 4, np.nan], "f4"))}), "in/a.nc")
    table = load()
    assert ask(table, "SELECT u + u, u * u, -u, u - u - u FROM points LIMIT 1") == [(400, 40_000, -200, -200)]
    assert ask(table, "SELECT max(a) FROM (SELECT u * u AS a FROM points UNION ALL SELECT 1)") == [(40_000,)]
    assert ask(table, "SELECT avg(sqrt(x)), count(x / x), count(u / (u * 1.0)) FROM points") == [(2, 2, 2)]
    assert ask(table, "SELECT n FROM points WHERE ln(x) < 0") == []
    assert ask(table, "SELECT n, nanvl(x, 7) FROM points WHERE isnan(x)") == [(2, 7)]
    assert ask(table, "SELECT avg(nullif(x, -99.9)) FROM points") == [(4,)]
    assert ask(table, "SELECT n FROM points WHERE coalesce(x, -99.9) = -99.9") == [(0,), (2,)]
    assert ask(table, "SELECT (u XOR 1) FROM points") == [(201,), (0,), (1,)]


def test_columns_are_named_as_they_were_written(table):
    answer = table.sql("SELECT TIME, TIME::date, TIME, attrs.station, LATITUDE + 1 FROM points").to_pandas()
    assert list(answer) == ["TIME", "TIME::DATE", "TIME_2", "attrs.station", "LATITUDE + 1"]
    assert list(table.sql("EXPLAIN SELECT TIME, TIME::date FROM points").to_pandas()) == ["plan"]


@pytest.mark.parametrize("with_gaps", [False, True])
@pytest.mark.parametrize(
    "value", [np.float32(2.5), "1", "a text of more than thirty-two bytes", np.datetime64("2026-01-01")]
)
def test_a_variable_may_have_one_value_throughout(value, with_gaps):
    """Lance stores such pages in a way of their own."""
    sizes = [3, 40_000, 0, None, 1, 70, None, 5] if with_gaps else [3, 40_000, 1, 70, 5]
    expected = []
    for number, size in enumerate(sizes):
        content = xr.Dataset({"NUMBER": number})
        if size is not None:
            content["SAME"] = ("n", np.full(size, value))
            if with_gaps and not isinstance(value, str):
                content["SAME"] = content.SAME.where(content.n % 3 != 1)
        if size and number != 4:
            expected.append((number, size, int(content.SAME.count())))
        write(content, f"in/{number}.nc")
    table = load()
    query = "SELECT NUMBER, count(*), count(SAME) FROM points('SAME') WHERE NUMBER <> 4 GROUP BY 1 ORDER BY 1"
    assert ask(table, query) == expected
    assert list(table.sql("SELECT DISTINCT SAME FROM points WHERE SAME IS NOT NULL").to_pandas().SAME) == [value]


def test_text_is_read_across_pages_with_and_without_a_dictionary():
    rng = np.random.default_rng(0)
    flags = [rng.choice(["good", "bad", "fair"], 110_000) for _ in range(20)]
    serials = [np.char.add(f"{part}:", np.arange(110_000).astype(str)) for part in range(10)]
    files = flags[:18] + serials + flags[18:]
    for number, texts in enumerate(files):
        write(xr.Dataset({"NOTE": ("n", texts.astype("S"))}), f"in/{number:02}.nc")
    job = recipe()
    job["steps"].append("compact")
    ndkeep.run(job).raise_for_status()
    answer = ndkeep.open("t.lance").sql("SELECT NOTE FROM points WHERE n % 1000 = 7").to_pandas()
    assert list(answer.NOTE) == [text for texts in files for text in texts[7::1000]]


def test_siblings_that_are_not_all_numbers_are_named_by_type():
    write(profile(ID=7), "in/a.nc")
    write(profile(ID="seven"), "in/b.nc")
    table = load(table={"casting": "rescue"})
    assert '"ID%:utf8"' in refusal("SELECT max(ID) FROM points")
    assert ask(table, 'SELECT "ID%:int64", "ID%:utf8" FROM points') == [(7, None), (None, "seven")]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "SELECT median(LATITUDE), round(stddev(LATITUDE), 3), round(corr(LATITUDE, LATITUDE)) FROM points",
            (52.5, 1.871, 1),
        ),
        ("SELECT first_value(TEMP ORDER BY depth DESC), count(DISTINCT depth) FROM points", (3.5, 6)),
        ("SELECT LATITUDE - lag(LATITUDE) OVER (ORDER BY TIME) FROM points ORDER BY TIME DESC LIMIT 1", (1,)),
        ("SELECT TEMP FROM points QUALIFY rank() OVER (ORDER BY TEMP DESC) = 1", (5.3,)),
        ("SELECT extract(month FROM TIME), to_char(TIME, '%d.%m.') FROM points LIMIT 1", (6, "01.06.")),
        ("SELECT max(TIME) - min(TIME) FROM points", (datetime.timedelta(days=5),)),
        ("SELECT max(date_bin(INTERVAL '2 days', TIME, '2026-06-01')) FROM points", (datetime.datetime(2026, 6, 5),)),
        ("SELECT sqrt(LONGITUDE), power(LONGITUDE, 2), round(cos(radians(60)), 3) FROM points LIMIT 1", (2, 16, 0.5)),
        ("SELECT depth, count(TEMP) FROM points GROUP BY ROLLUP (depth) ORDER BY 2 DESC LIMIT 1", (None, 25)),
        ("SELECT depth, count(TEMP) AS TEMP FROM points GROUP BY 1 ORDER BY min(TEMP) DESC LIMIT 1", (50, 1)),
        ("SELECT count(*) AS TEMP FROM points GROUP BY source_file HAVING max(TEMP) > 5", (4,)),
        ("WITH a AS (SELECT * FROM points), b AS (SELECT max(TEMP) AS m FROM a) SELECT m AS TEMP FROM b", (5.3,)),
        ("SELECT max(source_file) FROM ((SELECT * FROM (SELECT * FROM points('TEMP'))))", ("05.nc",)),
        ("SELECT max(TEMP) FROM (SELECT *, 1 AS TEMP FROM points('TIME'))", (1,)),
        (
            "SELECT any_value(LONGITUDE), to_timestamp(avg(to_unixtime(TIME))) IS NULL FROM points WHERE LATITUDE = 50",
            (4, False),
        ),
        ("SELECT count(*) FROM points WHERE TEMP > (SELECT max(TEMP.min) FROM datasets)", (3,)),
        ("SELECT count(*) FROM points('TEMP') JOIN datasets d USING (source_file) WHERE d.TEMP.max > 5", (4,)),
        ("WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT sum(n) FROM r", (10,)),
        (
            "SELECT TEMP.shape[1], TEMP.dims, TEMP.attrs.units FROM datasets LIMIT 1; -- the first",
            (3, ["depth"], "degC"),
        ),
    ],
)
def test_functions_joins_and_subqueries(table, query, expected):
    assert ask(table, query) == [expected]


@pytest.mark.parametrize(
    "condition",
    [
        "CASE WHEN depth > 10 THEN TEMP ELSE 0 END > 3",
        "floor(TEMP) = 3",
        "depth_index & 2 = 2",
        "TIME + INTERVAL '2 days' > '2026-06-06'",
        "attrs.station = 'S2' OR \"TEMP\" > 5",
        "TEMP > (SELECT avg(TEMP) FROM points)",
    ],
)
def test_where_takes_what_sql_takes(table, condition):
    expected = table.sql(f"SELECT TEMP FROM points WHERE {condition} ORDER BY 1").to_pandas()
    assert 0 < len(expected) < 25
    assert list(table.to_pandas(["TEMP"], where=condition).TEMP) == list(expected.TEMP)


def test_parameters_are_values_and_never_sql(table):
    files = "SELECT source_file FROM points WHERE LATITUDE > 0 AND "
    assert ask(table, files + "attrs.station = $name", name="S1' OR '1' = '1") == []
    assert ask(table, files + "attrs.station IN ($names)", names=np.array(["S1", "S4"])) == [("01.nc",), ("04.nc",)]
    assert ask(table, files + "attrs.station IN ($names)", names=[]) == []
    assert len(ask(table, files + "attrs.station NOT IN ($names)", names=[])) == 6
    for day in [
        "2026-06-03",
        np.datetime64("2026-06-03", "ns"),
        pd.Timestamp("2026-06-03 02:00+02:00"),
        datetime.date(2026, 6, 3),
    ]:
        assert ask(table, files + "TIME = $day", day=day) == [("02.nc",)]
    assert ask(table, files + "TIME - $span > '2026-06-03'", span=datetime.timedelta(days=2)) == [("05.nc",)]
    assert len(ask(table, files + "LATITUDE < $top LIMIT $n", top=np.inf, n=np.int8(2))) == 2
    assert ask(table, "SELECT 1 -$a, $b, $c, $d, '$a'", a=-2, b=True, c=np.nan, d=pd.NaT) == [
        (3, True, None, None, "$a")
    ]
    with pytest.raises(ndkeep.UsageError, match=r"\$a is a dict"):
        table.sql("SELECT $a", {"a": {}})
    given = ["--param", "a=1.5", "--param", "b=007", "--param", "c=x=y"]
    assert (
        cli("sql", "t.lance", "SELECT $a * 2 AS a, $b AS b, $c AS c", *given, "--json").stdout
        == '{"a":3.0,"b":"007","c":"x=y"}\n'
    )


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT TEMP\nFROM points WHERE", ["query:2:"]),
        ("SELECT TEMP FROM points\n  WHERE temp > 1", ["query:2:9", "`TEMP`"]),
        ("SELECT TEMPP FROM points", ["query:1:8", "`TEMP`"]),
        ("SELECT 1 FROM points('TEMPP')", ["query:1:22", "`TEMP`"]),
        ("SELECT TEMP, attrs.staton FROM points", ["query:1:", "`station`"]),
        ("SELECT TEMP.maxi FROM datasets", ["query:1:", "`max`"]),
        ("SELECT TEMP.max, TEMP FROM points", ["query:1:", "`datasets`"]),
        ("SELECT TEMP FROM point", ["query:1:18", "`points`"]),
        ("SELECT avgg(TEMP) FROM points", ["query:1:8", "avg"]),
        ("SELECT depth, avg(TEMP) FROM points", ["GROUP BY"]),
        ("SELECT TEMP FROM points WHERE TIME > 'soon'", ["soon"]),
        ("SELECT TEMP FROM points WHERE TEMP > $least", ["query:1:38", "--param"]),
        ("SELECT 'unfinished", ["query:1:8"]),
        ("SELECT TEMP^2 FROM points", ["query:1:12", "power("]),
        ("SELECT TEMP FROM points except all SELECT 1", ["query:1:25", "EXCEPT ALL"]),
        ("SELECT TEMP FROM points TABLESAMPLE (10 PERCENT)", ["query:1:25", "random()"]),
        ("SELECT avg(TIME) FROM points", ["query:1:8", "to_unixtime"]),
        ("SELECT sum(TEMP > 1) FROM points", ["query:1:8", "FILTER"]),
        ("SELECT floor(TIME) FROM points", ["query:1:8", "floor does not take (Timestamp"]),
        ("SELECT year(TIME) FROM points", ["query:1:8", "extract(year"]),
        ("SELECT TEMP, station FROM points", ["query:1:14", "`attrs.station`"]),
        ("SELECT 1 FROM datasets WHERE TEMP > 5", ["TEMP.max"]),
        ("SELECT 1 FROM points WHERE depth > '2010-01-01'", ["model calendar"]),
        ("SELECT 1 FROM points WHERE avg(TEMP) > 1", ["query:1:22", "HAVING"]),
        ("SELECT TEMP IN (SELECT 1) FROM points", ["write a join"]),
        ("SELECT max(avg(TEMP)) FROM points", ["subquery"]),
        ("SELECT TEMP FROM points ORDER BY 3", ["query:1:25", "from 1"]),
        ("SELECT TEMP FROM points FETCH FIRST 2 ROWS ONLY", ["query:1:25", "LIMIT"]),
        ("SELECT 1 FROM (SELECT TEMP, TEMP FROM points)", ["with AS"]),
        ("", ["empty"]),
        ("SELECT " + "(" * 500 + "1" + ")" * 500, ["deep"]),
        ("SELECT 1" + " + 1" * 5000, ["2000"]),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_a_mistake_gets_its_place_and_a_remedy(table, query, words):
    message = refusal(query)
    assert all(word in message for word in words), message
    with pytest.raises(ndkeep.UsageError):
        table.sql(query)


def test_the_longest_condition_is_answered(table):
    assert ask(table, "SELECT count(*) FROM points WHERE " + " OR ".join(f"depth + 1 = {n}" for n in range(600))) == [
        (25,)
    ]


def test_a_query_neither_writes_nor_reads_another_file(table, folder):
    Path("secret.csv").write_text("word\nswordfish\n")
    cli("scan", "t.lance", "--project=TEMP", "--output=secret.parquet")

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    for query in [
        "COPY (SELECT TEMP FROM points) TO 'out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'",
        "CREATE EXTERNAL TABLE s STORED AS CSV LOCATION 'secret.csv'",
        "CREATE TABLE s AS SELECT 1",
        "CREATE VIEW s AS SELECT 1",
        "SELECT TEMP INTO s FROM points",
        "INSERT INTO points VALUES (1)",
        "WITH gone AS (DELETE FROM points RETURNING 1) SELECT 1",
        "UPDATE points SET TEMP = 0",
        "DELETE FROM datasets",
        "DROP TABLE points",
        "SET datafusion.runtime.temp_directory = 'spills'",
        "SELECT 1; COPY (SELECT 1) TO 'out.csv'",
        "SELECT * FROM 'secret.csv'",
        f'SELECT * FROM "file://{folder}/secret.parquet"',
        "SELECT * FROM read_csv('secret.csv')",
        "SELECT * FROM information_schema.df_settings",
    ]:
        assert "swordfish" not in refusal(query)
    assert files() == before


def test_units_that_differ_give_a_warning_unless_those_files_are_skipped():
    write(profile(0), "in/celsius.nc")
    write(profile(1, TEMP=("depth", [280.0] * 4, {"units": "K"})), "in/kelvin.nc")
    table = load()
    with pytest.warns(ndkeep.NdkeepWarning, match=r"TEMP: 'K' in kelvin\.nc, 'degC' in celsius\.nc") as caught:
        table.sql("SELECT avg(TEMP) FROM points")
    assert caught[0].filename == __file__
    assert cli("sql", "t.lance", "SELECT avg(TEMP) FROM points WHERE LATITUDE = 50").stderr == ""


@pytest.mark.parametrize(("stats", "by_stats"), [(True, 4), (False, 0)])
def test_explain_shows_the_datasets_that_were_skipped(stats, by_stats):
    write_profiles(6)
    query = "EXPLAIN ANALYZE SELECT avg(TEMP) FROM points WHERE LATITUDE > 53 AND attrs.station <> 'S5'"
    plan = "\n".join(load(table={"stats": stats}).sql(query).to_pandas().plan)
    assert f"datasets_read=1, datasets_skipped=5 ({by_stats} by their stats)" in plan


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_in_a_saved_query_ends_with_its_line(table, end):
    query = f"SELECT count(*) AS n FROM datasets -- not all{end}WHERE attrs.station = 'S1'{end}"
    assert cli("sql", "t.lance", "-", "--format=csv", input=query).stdout == "n\n1\n"


def test_a_query_keeps_few_files_open_however_many_fragments_there_are():
    write_profiles(120)
    load(commit_every=1)

    def with_few_files():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    query = "SELECT count(DISTINCT source_file) AS files FROM points WHERE TEMP IS NOT NULL"
    assert cli("sql", "t.lance", query, "--format", "csv", preexec_fn=with_few_files).stdout == "files\n120\n"


def test_a_table_answers_for_its_own_version(table):
    write(profile(9), "in/09.nc")
    query = "SELECT count(*) AS n FROM datasets"
    assert (ask(load(), query), ask(table, query)) == ([(7,)], [(6,)])
    assert cli("sql", "t.lance", "-", "--version=1", "--format=csv", input=f"\ufeff{query}\r\n;\r\n").stdout == "n\n4\n"


def test_an_answer_is_shown_as_text(table):
    answer = table.sql("SELECT '<b>' AS \"<i>\", TEMP FROM points")
    page = answer._repr_html_()
    assert "&lt;b&gt;" in page and "&lt;i&gt;" in page and "25 rows" in page and "<b>" not in page
    assert repr(answer).splitlines()[1].split() == ["<b>", "0.0"]
    assert polars.DataFrame(answer).shape == answer.to_pandas().shape == answer.to_pandas().shape == (25, 2)
    assert repr(table.sql("SELECT TEMP FROM points LIMIT 0")) == "TEMP\n(0 rows)"


def test_a_large_answer_streams_to_each_reader_and_leaves_no_process(folder):
    write(xr.Dataset({"x": ("n", np.arange(3_000_000))}), "in/a.nc")
    table = load()
    answer = table.sql("SELECT x FROM points")
    for _ in range(2):
        assert np.array_equal(answer.to_pandas().x, np.arange(3_000_000))
    assert "at least" in repr(shown := table.sql("SELECT x FROM points"))
    assert processes(folder) == [] and len(pa.table(shown)) == 3_000_000


def test_past_its_memory_a_query_spills_or_refuses(folder, monkeypatch):
    write(xr.Dataset({"x": ("n", np.random.default_rng(0).permutation(1_500_000))}), "in/a.nc")
    table = load()
    os.mkdir("spills")
    monkeypatch.setenv("TMPDIR", str(folder / "spills"))
    query = "SELECT x, n FROM points ORDER BY x"
    answer = table.sql(query, memory="16MiB")
    assert os.listdir("spills")
    del answer
    assert os.listdir("spills") == []
    assert np.array_equal(table.sql(query, memory="16MiB").to_pandas().x, np.arange(1_500_000))
    assert "--memory" in cli("sql", "t.lance", "SELECT median(x) FROM points", "--memory=1MiB", code=1).stderr
    assert os.listdir("spills") == []
