"""Parquet files and data frames."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_fusion.core.config import Columns, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.library.inputs import source_of

TABLE = pa.table(
    {
        "cluster_id": [7, None, 8, None],
        "record_id": pa.array([Decimal(17), None, Decimal(18), Decimal(19)], pa.decimal128(20)),
        "updated_at": pa.array(
            [1_772_357_400 * 10**9 + 1, None, None, None], pa.timestamp("ns", "UTC")
        ),
        "deleted": [False, None, None, True],
        "zip": pa.array(["00501", None, " ", None]).dictionary_encode(),
        "staff": [12, None, None, None],
        "share": pa.array([0.1, None, float("nan"), None], pa.float32()),
        "born": [datetime(1990, 4, 29), None, None, None],
        "seen": [datetime(2020, 1, 2, 3, 4, tzinfo=UTC), None, None, None],
        "day": [None, None, date(2001, 2, 3), None],
        "tags": [["golf", "jazz"], None, None, None],
        "home.town": [{"name": "Oslo"}, None, None, None],
    }
)
ROWS = [
    {
        "cluster_id": "7",
        "record_id": "17",
        "updated_at": "2026-03-01T09:30:00Z",
        "zip": "00501",
        "staff": 12,
        "share": 0.1,
        "born": "1990-04-29",
        "seen": "2020-01-02T03:04:00+00:00",
        "tags": ["golf", "jazz"],
        "home.town": {"name": "Oslo"},
    },
    {"cluster_id": "8", "record_id": "18", "day": "2001-02-03"},
    {"record_id": "19", "deleted": True},
]


def changes(given, **columns):
    return list(read_records(source_of("records", given), Config(columns=Columns(**columns))))


def saved(table, folder):
    pq.write_table(table, folder / "t.parquet", row_group_size=2)
    return folder / "t.parquet"


@pytest.mark.parametrize(
    "make",
    [
        saved,
        lambda table, _: table,
        lambda table, _: table.to_pandas(),
        lambda table, _: table.to_pandas().convert_dtypes(),
        lambda table, _: table.to_pandas().set_index("record_id"),
        lambda table, folder: saved(
            pa.Table.from_pandas(table.to_pandas().set_axis([9, 3, 4, 1])), folder
        ),
        lambda table, _: pl.from_arrow(table),
        lambda table, _: pl.from_arrow(table).lazy(),
    ],
)
def test_typed_columns_give_what_json_does(tmp_path, make):
    found = changes(make(TABLE, tmp_path))
    assert found == changes(ROWS)
    assert type(found[0].values["staff"]) is int


def test_a_folder_of_parts_keeps_the_columns_in_its_names(tmp_path):
    table = pa.table({"cluster_id": ["a", "b"], "zip": ["00501", "98109"], "n": [1, 2]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["zip"])
    (tmp_path / "_SUCCESS").touch()
    assert changes(tmp_path) == changes(table)


def test_a_part_may_have_columns_that_the_first_lacks(tmp_path):
    pq.write_table(pa.table({"cluster_id": ["a"], "n": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"cluster_id": ["b"], "m": [2]}), tmp_path / "2.parquet")
    assert [each.values for each in changes(tmp_path)] == [{"n": 1}, {"m": 2}]


def test_bytes_are_never_published_as_base64(tmp_path):
    path = saved(pa.table({"cluster_id": ["c"], "city": [b"Oslo"], "photo": [b"\xff"]}), tmp_path)
    with pytest.raises(FusionError, match=r"column 'photo': it holds bytes.*leave it out"):
        changes(path)
    assert changes(path, ignore=("photo",))[0].values == {"city": "Oslo"}


def deep(levels):
    return [deep(levels - 1)] if levels else 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [1]}, "no header with the column cluster_id. Its first are 'id'"),
        ({"cluster_id": [None, "a", None], "n": [None, 1, 2]}, "row 3: cluster_id is missing"),
        ({"cluster_id": [1, 1.5]}, "row 2: cluster_id must be text or an integer"),
        ({"cluster_id": [2.0**60]}, "row 1: cluster_id must be text or an integer"),
        ({"cluster_id": ["a"], "n": [deep(20)]}, "row 1: A value nests"),
        ({"cluster_id": ["a"], "n": ["x" * 300_000]}, "row 1: The values are over"),
    ],
)
def test_a_bad_frame_is_refused_with_its_row_and_cause(columns, message):
    with pytest.raises(FusionError, match=message):
        changes(pd.DataFrame(columns))


def test_a_frame_with_a_column_twice_is_refused():
    with pytest.raises(FusionError, match="two columns are named 'a'"):
        changes(pd.DataFrame([["c", 1, 2]], columns=["cluster_id", "a", "a"]))


def test_a_damaged_file_is_refused(tmp_path):
    path = saved(TABLE, tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(FusionError, match="cannot be read as Parquet"):
        changes(path)
