"""Opens the pinned tables of format 1 on the driver."""

import json
from pathlib import Path

from tests.support.stream import Stream

STORED = json.loads((Path(__file__).parents[1] / "engine/format-1.json").read_text())
POSITION = (
    b'{"format":1,"offset":0,"partitions":1,"ids":{},"fused_id":"entities","fused_partitions":1}'
)


def entries(stored):
    return {key.encode("latin-1"): value.encode() for key, value in stored.items()}


def opened():
    stream = Stream(partitions=1)
    for table in "locations", "entities":
        stream.load(table, entries(STORED[table]) | {b"!position": POSITION})
    stream.restart()
    return stream
