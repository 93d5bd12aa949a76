import os
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from stream_fusion.cli.common.cores import map_in_order
from stream_fusion.cli.fuse import records as fuse
from stream_fusion.core.errors import FusionError
from stream_fusion.library import file_run


def test_parts_come_in_order_from_several_processes():
    results = list(map_in_order(lambda n: b"%d %d" % (n, os.getpid()), iter(range(8)), 3))
    numbers, processes = zip(*(result.split() for _, result in results), strict=True)
    assert (list(map(int, numbers)), len(set(processes))) == (list(range(8)), 3)


def test_a_process_that_dies_is_an_error():
    with pytest.raises(FusionError, match="has died"):
        list(map_in_order(lambda n: os._exit(1) if n else b"", range(2), 2))


def in_small_parts(monkeypatch):
    monkeypatch.setattr(file_run, "MAX_BATCH_ROWS", 5)
    monkeypatch.setattr(fuse, "usable_cores", lambda: 3)
    monkeypatch.setattr(fuse, "_ROWS_PER_PROCESS", 1)


def test_typed_rows_and_their_notes_come_back_from_other_processes(run, monkeypatch):
    rows = "".join(
        f"c{n},{'13.2.2020' if n % 2 else 'soon'},13.2.2020 9:30\n" for n in range(10, 30)
    )
    Path("r.csv").write_text(f"cluster_id,day,seen\n{rows}")
    Path("c.toml").write_text('golden.types = { day = "date", seen = "timestamp" }')
    in_small_parts(monkeypatch)
    assert "left blank: 10." in run("fuse r.csv --config c.toml --out f.parquet")
    seen = datetime(2020, 2, 13, 9, 30, tzinfo=UTC)
    assert pq.read_table("f.parquet").to_pylist() == [
        {"cluster_id": f"c{n}", "day": seen.date() if n % 2 else None, "seen": seen}
        for n in range(10, 30)
    ]


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_fuse_writes_the_same_in_any_parts_and_on_any_cores(run, monkeypatch, ending):
    rows = "".join(f"c{n % 9 * 2 + 11},{n},v{n % 4}\n" for n in range(40))
    Path("r.csv").write_text(f"cluster_id,record_id,x\n{rows}")
    facts = "".join(f"{e},c{n},owns,X\n" for n in range(10, 30, 3) for e in "ab")
    Path("f.csv").write_text(f"extractor,subject,relation,object\n{facts}")
    run(f"fuse r.csv --facts f.csv --out whole.{ending}")
    in_small_parts(monkeypatch)
    run(f"fuse r.csv --facts f.csv --out parts.{ending}")
    assert Path(f"parts.{ending}").read_text() == Path(f"whole.{ending}").read_text()
    lines = Path(f"parts.{ending}").read_text().splitlines()[ending == "csv" :]
    assert (len(lines), lines) == (13, sorted(lines))
