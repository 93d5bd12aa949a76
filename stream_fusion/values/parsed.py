"""All that scoring needs to know of a value, worked out once and held as numbers only."""

import json
from decimal import Decimal
from hashlib import blake2b
from typing import Any
from zlib import adler32, crc32

import numpy as np
from numpy.typing import NDArray

from stream_fusion.values.format_features import EMBEDDING_SIZE, FORMAT, embed, formats_of
from stream_fusion.values.kinds import interpret, plain_digits
from stream_fusion.values.meaning import MAX_DETAILS, Meaning, Value

MAX_PIECES = 13
PARSED_VALUE = np.dtype(
    [
        ("spelling", "<i8"),  # Hashes, as are details and pieces, where 0 is none.
        ("canonical", "<i8"),
        ("magnitude", "<f8"),
        ("details", "<u4", MAX_DETAILS),
        ("pieces", "<u4", MAX_PIECES),
        ("format", FORMAT),
        ("embedding", "i1", EMBEDDING_SIZE),
        ("is_placeholder", "?"),
    ],
    align=True,
)
ParsedValues = NDArray[Any]  # Of PARSED_VALUE.

_CACHE_SIZE = 200_000  # About 60 MB when full.
_LONGEST_CACHED = 256
_CHUNK = 4096
_RAW = np.dtype((np.void, PARSED_VALUE.itemsize))


class ValueParser:
    """Reads values as a kind, and remembers the latest spellings from call to call."""

    def __init__(self) -> None:
        self._known: dict[str, dict[str, bytes]] = {}

    def parse(self, values: list[Value], kind: str) -> ParsedValues:
        if sum(map(len, self._known.values())) > _CACHE_SIZE:
            self._known.clear()
        known = self._known.setdefault(kind, {})
        packed = [known.get(value, b"") if type(value) is str else b"" for value in values]
        missing = [place for place, reading in enumerate(packed) if not reading]
        for start in range(0, len(missing), _CHUNK):
            places = missing[start : start + _CHUNK]
            new = [values[place] for place in places]
            has_room = len(known) <= _CACHE_SIZE
            parsed = parse_uncached(new, kind).view(_RAW).tolist()
            for place, value, reading in zip(places, new, parsed, strict=True):
                packed[place] = reading
                if has_room and type(value) is str and len(value) <= _LONGEST_CACHED:
                    known[value] = reading
        return np.frombuffer(b"".join(packed), PARSED_VALUE)


def parse_uncached(values: list[Value], kind: str) -> ParsedValues:
    meanings = [
        interpret(kind, value) if type(value) is str else _interpret_json(kind, value)
        for value in values
    ]
    # The mark keeps the number 1 and the text "1" apart as spellings. UTF-8 never holds it.
    spellings = [
        value.encode("utf-8", "surrogatepass")
        if type(value) is str
        else _json(value).encode() + b"\xff"
        for value in values
    ]
    parsed = np.zeros(len(values), PARSED_VALUE)
    parsed["spelling"] = np.fromiter(map(crc32, spellings), np.int64) << 32
    parsed["spelling"] |= np.fromiter(map(adler32, spellings), np.int64)
    parsed["canonical"] = _hash_cores([meaning.canonical for meaning in meanings])
    parsed["magnitude"] = [meaning.magnitude for meaning in meanings]
    parsed["details"] = _hash_table([meaning.details for meaning in meanings], MAX_DETAILS)
    parsed["pieces"] = _hash_table([meaning.pieces for meaning in meanings], MAX_PIECES)
    parsed["format"] = formats_of(spellings)
    parsed["embedding"] = embed(spellings)
    parsed["is_placeholder"] = [meaning.is_placeholder for meaning in meanings]
    return parsed


def are_compatible(details: ParsedValues, others: ParsedValues) -> NDArray[np.bool_]:
    """Per row of two `details` arrays: nothing that both state differs."""
    agrees = (details == others) | (details == 0) | (others == 0)
    return np.asarray(agrees.all(axis=1))


def _interpret_json(kind: str, value: Value) -> Meaning:
    if isinstance(value, list | dict):
        return Meaning(f"\0{_json(value)}", is_placeholder=not value)
    return interpret(
        kind, plain_digits(value) if isinstance(value, float | Decimal) else _json(value)
    )


def _json(value: Value) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _hash_cores(cores: list[str]) -> NDArray[np.int64]:
    """A strong hash: equal ones are taken for equal values, and models store them."""
    digests = {
        core: blake2b(core.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        for core in set(cores)
    }
    return np.frombuffer(b"".join(map(digests.__getitem__, cores)), "<i8")


def _hash_table(rows: list[tuple[str, ...]], width: int) -> NDArray[np.uint32]:
    packed = {
        row: b"".join([crc32(text.encode()).to_bytes(4, "little") for text in row[:width]]).ljust(
            4 * width, b"\0"
        )
        for row in set(rows)
    }
    return np.frombuffer(b"".join(map(packed.__getitem__, rows)), "<u4").reshape(-1, width)
