from contextlib import closing
from random import Random

import pytest

from stream_fusion.engine.state import keys
from stream_fusion.engine.state.store import MemoryStore
from stream_fusion.worker import packed_table
from stream_fusion.worker.packed_table import PackedTable
from stream_fusion.worker.rocksdb import RocksDatabase

PREFIXES = [keys.named(keys.PARTS, name) for name in ("a", "a\0", "ab", "b")]
KEYS = [
    b"!position",
    b'h"a"\0',
    *(p + part for p in PREFIXES for part in (b"m", b"r1", b"r2", b"x")),
]


def some_writes(rng):
    return {
        key: rng.choice([None, rng.randbytes(rng.randint(1, 40))]) for key in rng.sample(KEYS, 6)
    }


@pytest.mark.parametrize("seed", range(10))
def test_it_acts_like_a_plain_table_whatever_it_packs(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(packed_table, "MOST_PACKED_BYTES", 100)
    monkeypatch.setattr(packed_table, "_ENTRIES_PER_WRITE", 3)
    rng, plain = Random(seed), MemoryStore()
    with closing(RocksDatabase(tmp_path)) as database:
        table = PackedTable(raw := database.open("entities"))
        for turn in range(20):
            if turn == 5:
                table.pack()
            plain.write(writes := some_writes(rng))
            (raw if turn < 5 else table).write(writes)
            for prefix in b"", keys.PARTS, rng.choice(PREFIXES), rng.choice(PREFIXES) + b"r":
                start = rng.choice([b"", *PREFIXES, *KEYS]) + rng.choice([b"", b"\0", keys.END])
                assert list(table.scan(prefix, start)) == list(plain.scan(prefix, start))
            assert list(map(table.get, KEYS)) == plain.get_many(KEYS)
            if turn >= 5:
                assert list(table.read_groups(PREFIXES)) == list(plain.read_groups(PREFIXES))


def test_an_ordinary_entity_is_one_value_and_leaves_none_behind(tmp_path):
    with closing(RocksDatabase(tmp_path)) as database:
        table = PackedTable(raw := database.open("entities"))
        table.write(parts := {PREFIXES[0] + b"r1": b"one", PREFIXES[0] + b"r2": b"two"})
        assert [key for key, _ in raw.scan(b"")] == PREFIXES[:1]
        table.write(dict.fromkeys(parts))
        assert list(raw.scan(b"")) == []
