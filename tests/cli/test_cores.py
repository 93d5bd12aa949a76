import os
from pathlib import Path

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


def test_fuse_writes_the_same_in_any_parts_and_on_any_cores(run, monkeypatch):
    rows = "".join(f"c{n % 9 * 2 + 11},{n},v{n % 4}\n" for n in range(40))
    Path("r.csv").write_text(f"cluster_id,record_id,x\n{rows}")
    facts = "".join(f"{e},c{n},owns,X\n" for n in range(10, 30, 3) for e in "ab")
    Path("f.csv").write_text(f"extractor,subject,relation,object\n{facts}")
    run("fuse r.csv --facts f.csv --out whole.jsonl")
    monkeypatch.setattr(file_run, "MAX_BATCH_ROWS", 5)
    monkeypatch.setattr(fuse, "usable_cores", lambda: 3)
    monkeypatch.setattr(fuse, "_ROWS_PER_PROCESS", 1)
    run("fuse r.csv --facts f.csv --out parts.jsonl")
    lines = Path("parts.jsonl").read_text().splitlines()
    assert lines == Path("whole.jsonl").read_text().splitlines() == sorted(lines)
    assert len(lines) == 13
