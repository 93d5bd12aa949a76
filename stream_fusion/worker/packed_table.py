"""Stores all parts of an ordinary entity as one RocksDB value.

Reading an entity is then one lookup, which the bloom filters serve and which can share a call with
others. A range scan would have to visit every level. The changelog and the engine still see one
entry for each part, so a change sends only the parts that it touches.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from stream_fusion.engine.state import keys
from stream_fusion.engine.state.store import Store, Writes
from stream_fusion.worker.rocksdb import RocksTable

# An entity's value lies under the prefix of its parts' keys. One that grows past this size keeps
# each part under its own key from then on, so that a change does not rewrite all the others.
MOST_PACKED_BYTES = 16 * 1024
_UNPACKED = b"-"  # The value of such an entity.
_IS_PACKED = b"!packed"  # A table has this key once all its entities have a value.
_ENTITIES_PER_READ = 256
_ENTRIES_PER_WRITE = 10_000

_decode = msgspec.msgpack.Decoder(dict[bytes, bytes]).decode
_encode = msgspec.msgpack.Encoder().encode


class PackedTable(Store):
    """One partition of the entities table."""

    def __init__(self, table: RocksTable) -> None:
        self._table = table
        self.size, self.flush = table.size, table.flush

    def pack(self) -> None:
        """Pack the entities of a table that was written without this class, unless that is done."""
        start = b""
        while not self._table.get(_IS_PACKED):
            entries = list(islice(self._table.scan(keys.PARTS, start), _ENTRIES_PER_WRITE))
            parts = {key: value for key, value in entries if key != _prefix_of(key)}
            done: Writes = {} if entries else {_IS_PACKED: b"1"}
            self._table.write(dict.fromkeys(parts) | self._packed({**parts}) | done)
            start = entries[-1][0] + b"\0" if entries else start

    def get(self, key: bytes) -> bytes | None:
        if not key.startswith(keys.PARTS):
            return self._table.get(key)
        packed = self._table.get(_prefix_of(key))
        return self._table.get(key) if packed in (None, _UNPACKED) else _decode(packed).get(key)

    def get_many(self, wanted: Sequence[bytes]) -> list[bytes | None]:
        """Return the values of keys that are no parts of entities."""
        return self._table.get_many(wanted)

    def read_groups(self, prefixes: Sequence[bytes]) -> Iterator[dict[bytes, bytes]]:
        """Yield the parts of each of these entities."""
        for start in range(0, len(prefixes), _ENTITIES_PER_READ):
            chunk = prefixes[start : start + _ENTITIES_PER_READ]
            for prefix, packed in zip(chunk, self._table.get_many(chunk), strict=True):
                if packed == _UNPACKED:
                    yield dict(self.scan(prefix))
                else:
                    yield _decode(packed) if packed else {}

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        first = max(prefix, start)
        # A scan that begins within an entity must first read the value that lies before it.
        if first.startswith(keys.PARTS) and b"\0" in first[:-1]:
            packed = self._table.get(_prefix_of(first))
            if packed and packed != _UNPACKED:
                parts = _decode(packed).items()
                yield from (
                    part for part in parts if part[0] >= first and part[0].startswith(prefix)
                )
        for key, value in self._table.scan(prefix, start):
            if key.startswith(keys.PARTS) and key.endswith(b"\0"):
                yield from () if value == _UNPACKED else _decode(value).items()
            elif key != _IS_PACKED:
                yield key, value

    def write(self, writes: Writes) -> None:
        self._table.write(self._packed(writes))

    def _packed(self, writes: Writes) -> Writes:
        """Return the writes to RocksDB that have the effect of these."""
        result: Writes = {}
        by_entity: dict[bytes, Writes] = defaultdict(dict)
        for key, value in writes.items():
            if key.startswith(keys.PARTS):
                by_entity[_prefix_of(key)][key] = value
            else:
                result[key] = value
        stored = self._table.get_many(list(by_entity))
        for (prefix, changed), packed in zip(by_entity.items(), stored, strict=True):
            if packed == _UNPACKED:
                result |= changed
                continue
            merged = sorted((_decode(packed) | changed if packed else changed).items())
            parts = {key: value for key, value in merged if value is not None}
            if len(value := _encode(parts)) > MOST_PACKED_BYTES:
                result |= {prefix: _UNPACKED, **parts}
            else:
                result[prefix] = value if parts else None
        return result


def _prefix_of(key: bytes) -> bytes:
    """Return the start of a part's key, which names its entity."""
    return key[: key.index(0) + 1]
