"""Every format that has a header is read into the same columnar form."""

import pandas as pd
import pytest

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.formats.tables.reader import open_table
from stream_fusion.formats.tables.writer import write_table
from stream_fusion.fusion.batching import cells_of
from stream_fusion.library.inputs import source_of


@pytest.fixture(params=["csv", "xlsx", "parquet", "frame"])
def saved(request, tmp_path):
    def save(rows):
        if request.param == "frame":
            return source_of("rows", pd.DataFrame(rows))
        path = tmp_path / f"t.{request.param}"
        write_table(path, dict.fromkeys(rows[0], "text"), rows)
        return path

    return save


@pytest.mark.parametrize("most_rows", [None, 2])
def test_chunks_have_the_named_columns_trimmed_and_no_empty_rows(saved, most_rows):
    rows = [
        {"id": "1", "city": "Oslo", "note": "x"},
        {},
        {"id": "2", "city": "\u00a0Oslo\t"},
        {"id": "3", "city": "\u3000"},
        {"id": "4", "city": "Hull"},
    ]
    found = {}
    with open_table(saved(rows), ["id"]) as table:
        for lines, columns in table.chunks(["id", "city"], most_rows):
            assert list(columns) == ["id", "city"]
            cities = columns["city"].dense(len(lines))
            assert len(set(cities.values)) == len(cities.values)
            found |= zip((line - table.is_text for line in lines), cells_of(cities), strict=True)
    assert found == {1: "Oslo", 3: "Oslo", 4: None, 5: "Hull"}


@pytest.mark.parametrize(
    ("cell", "cause"), [("NULL", "stands for a missing id"), (None, "blank"), ("7" * 600, "over")]
)
def test_a_bad_id_far_down_a_run_is_refused_with_its_row(saved, cell, cause):
    rows = [{"cluster_id": "c", "record_id": str(number)} for number in range(600)]
    rows[499]["record_id"] = cell
    with pytest.raises(FusionError, match=rf"(line|row) 50[01]: record_id .*{cause}"):
        ClusterFile(saved(rows), Config())
