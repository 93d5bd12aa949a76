"""Parses values into arrays of fixed-size numeric rows, which hold all that scoring needs."""

import struct
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import blake2b
from itertools import compress, count, repeat
from operator import not_
from typing import Any, TypeVar
from zlib import adler32, crc32

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from stream_fusion.core.group_index import Flags
from stream_fusion.values.dates import frame_and_clock, read_clock
from stream_fusion.values.format_features import EMBEDDING_SIZE, FORMAT, embed, formats_of
from stream_fusion.values.kinds import KINDS, as_json, interpret
from stream_fusion.values.meaning import MAX_DETAILS, MAX_PARTIAL, Kind, Meaning, Value

QUALITY_WEIGHT = 3.0  # A spelling that is one part fuller is worth twenty times the votes.
MAX_PIECES = 41
PARSED_VALUE = np.dtype(
    [
        ("spelling", "<i8"),  # This is a hash, as are details, pieces and partial forms. 0 is none.
        ("canonical", "<i8"),
        ("identity", "<i8"),  # This hashes the canonical form with the details.
        ("instant", "<i8"),  # Microseconds, or 0.
        ("magnitude", "<f8"),
        ("quality", "<f4"),
        ("details", "<u4", MAX_DETAILS),
        ("pieces", "<u4", MAX_PIECES),
        ("partial", "<u4", MAX_PARTIAL),  # The low halves of their canonical hashes.
        ("format", FORMAT),
        ("embedding", "i1", EMBEDDING_SIZE),
        ("is_placeholder", "?"),
        ("is_invalid", "?"),
        ("is_dated", "?"),
    ],
    align=True,
)
ParsedValues = NDArray[Any]  # Of PARSED_VALUE.
T = TypeVar("T", str, tuple[str, ...])

_CACHE_SIZE = 200_000  # About 70 MB when full.
_LONGEST_CACHED = 256
_CHUNK = 4096
_MEMO_SIZE, _LONGEST_MEMO = 8192, 40
_CLOCK_READING = np.dtype([("canonical", "<i8"), ("seconds", "<i8"), ("piece", "<u4")])
_RAW = np.dtype((np.void, PARSED_VALUE.itemsize))
_MIXERS = np.cumprod(np.full(MAX_DETAILS, 0x5851F42D4C957F2D))  # Overflow wraps, as intended.
SECONDS_A_YEAR = 365.2425 * 86_400


class ValueParser:
    """Parses values under a kind, and caches recent spellings from call to call."""

    def __init__(self) -> None:
        self._known: dict[Kind, dict[str, bytes]] = {}

    def parse(self, values: list[Value], kind: Kind) -> ParsedValues:
        """Return a `PARSED_VALUE` row for each value, in a new array that the caller may change."""
        if sum(map(len, self._known.values())) > _CACHE_SIZE:
            self._known.clear()
        known = self._known.setdefault(kind, {})
        is_text = set(map(type, values)) <= {str}
        keys = values if is_text else [value if type(value) is str else "" for value in values]
        packed = list(map(known.get, keys, repeat(b"")))
        missing = list(compress(count(), map(not_, packed)))
        for start in range(0, len(missing), _CHUNK):
            places = missing[start : start + _CHUNK]
            new = list(map(values.__getitem__, places))
            has_room = len(known) <= _CACHE_SIZE
            parsed = parse_uncached(new, kind).view(_RAW).tolist()
            for place, reading in zip(places, parsed, strict=True):
                packed[place] = reading
                if has_room and 0 < len(key := keys[place]) <= _LONGEST_CACHED:
                    known[key] = reading
        return np.frombuffer(bytearray().join(packed), PARSED_VALUE)


def parse_uncached(values: list[Value], kind: Kind) -> ParsedValues:
    """Return a `PARSED_VALUE` row for each value, without using a `ValueParser`'s cache."""
    parsed = _parse_times(values, kind) if kind.name == "time" else _parse_meanings(values, kind)
    parsed["identity"] = parsed["canonical"] + (parsed["details"] * _MIXERS).sum(axis=1)
    # The mark keeps the number 1 and the text "1" apart as spellings. UTF-8 never holds it.
    spellings = [
        value.encode("utf-8", "surrogatepass")
        if type(value) is str
        else as_json(value).encode() + b"\xff"
        for value in values
    ]
    parsed["spelling"] = np.fromiter(map(crc32, spellings), np.int64) << 32
    parsed["spelling"] |= np.fromiter(map(adler32, spellings), np.int64)
    parsed["format"] = formats_of(spellings)
    parsed["embedding"] = embed(spellings)
    return parsed


def _parse_meanings(values: list[Value], kind: Kind) -> ParsedValues:
    """Interpret each value, and fill in the fields of its row that come from its `Meaning`."""
    parsed = np.zeros(len(values), PARSED_VALUE)
    if not values:
        return parsed
    columns = zip(*map(astuple, map(interpret, repeat(kind), values)), strict=True)
    fields = dict(zip(Meaning.__struct_fields__, columns, strict=True))
    parsed["canonical"] = np.frombuffer(b"".join(map(_digest, fields["canonical"])), "<i8")
    parsed["details"] = _table(map(_hash_details, fields["details"]), MAX_DETAILS)
    parsed["pieces"] = _table(map(_hash_pieces, fields["pieces"]), MAX_PIECES)
    parsed["partial"] = _table(map(_hash_partial, fields["partial"]), MAX_PARTIAL)
    for field in "magnitude", "quality", "is_placeholder", "is_invalid", "is_dated":
        parsed[field] = np.fromiter(fields[field], PARSED_VALUE[field], len(values))
    parsed["instant"] = np.nan_to_num((parsed["magnitude"] - fields["utc_offset"]) * 1e6)
    return parsed


def _parse_times(values: list[Value], kind: Kind) -> ParsedValues:
    """Parse times, fully parsing only one of the values that differ in nothing but their clock.

    Times seldom repeat exactly, so a cache would not help. The others are copied from that one,
    their template, and shifted by the difference between the clocks.
    """
    first_with: dict[object, int] = {}
    frames, clocks = zip(*map(frame_and_clock, values), strict=True) if values else ((), ())
    places = np.arange(len(values))
    templates = np.fromiter(map(first_with.setdefault, frames, count()), np.intp, len(values))
    readings = np.frombuffer(b"".join(map(_clock_reading, clocks)), _CLOCK_READING)
    templates = np.where(
        readings["seconds"] * readings["seconds"][templates] > 0, templates, places
    )
    distinct, inverse = np.unique(templates, return_inverse=True)
    parsed = _parse_meanings(list(map(values.__getitem__, distinct.tolist())), kind)
    # The template must have been read as its clock, and not as words.
    is_plain = (parsed["canonical"] == readings["canonical"][distinct]) & is_real(parsed)
    parsed = parsed.view(_RAW)[inverse].view(PARSED_VALUE)
    copies = np.flatnonzero(is_plain[inverse])
    later = (readings["seconds"] - readings["seconds"][templates])[copies]
    parsed["canonical"][copies] = readings["canonical"][copies]
    parsed["pieces"][copies, 0] = readings["piece"][copies]
    parsed["magnitude"][copies] += later
    parsed["instant"][copies] += later * 10**6 * (parsed["instant"][copies] != 0)
    others = np.flatnonzero(~is_plain[inverse] & (templates != places))
    parsed[others] = _parse_meanings(list(map(values.__getitem__, others.tolist())), kind)
    return parsed


def _pack_clock(text: str) -> bytes:
    """Pack a clock as a `_CLOCK_READING`. Its seconds are 0 if it is invalid or has a fraction."""
    canonical, seconds = (text and read_clock(text)) or ("", 0.0)
    whole = int(seconds) if seconds % 1 == 0 else 0
    return _digest(canonical) + struct.pack("<qI", whole, crc32(canonical.encode()))


def is_real(parsed: ParsedValues) -> Flags:
    """Flag the values that are neither placeholders nor invalid."""
    return np.asarray(~(parsed["is_placeholder"] | parsed["is_invalid"]))


def are_compatible(details: ParsedValues, others: ParsedValues) -> Flags:
    """Flag the rows in which two `details` arrays differ in no detail that both state."""
    agrees = (details == others) | (details == 0) | (others == 0)
    return np.asarray(agrees.all(axis=1))


def are_same(parsed: ParsedValues, others: ParsedValues) -> Flags:
    """Flag the rows whose two values would be pooled if they were alone in a cell.

    `others` may be a single row.
    """
    has_form = parsed["canonical"] == others["canonical"]
    for one, other in (parsed, others), (others, parsed):
        has_form |= (one["partial"] == other["canonical"].astype(np.uint32)[:, None]).any(axis=1)
    is_instant = (parsed["instant"] == others["instant"]) & (parsed["instant"] != 0)
    return np.asarray(is_instant | has_form & are_compatible(parsed["details"], others["details"]))


def order_keys(parsed: ParsedValues, among_dates: Flags | bool = False) -> NDArray[np.float64]:
    """Return a number by which to sort each value, or NaN if it has none. Instants are in UTC.

    Where `among_dates` is set, a bare year counts as a date, and a day without a year has no key.
    """
    keys = np.where(parsed["instant"] != 0, parsed["instant"] / 1e6, parsed["magnitude"])
    is_short = among_dates & ~parsed["is_dated"]
    is_year = (keys >= 1000) & (keys < 3000) & ~parsed["details"].any(axis=1)
    return np.where(is_short, np.where(is_year, (keys - 0.5) * SECONDS_A_YEAR, np.nan), keys)


def lacks_century(parsed: ParsedValues) -> Flags:
    """Flag the dates whose year was written with two digits."""
    _, year, century = parsed["details"].T[:3]
    return np.asarray(parsed["is_dated"] & (year != 0) & (century == 0))


def possible_dates(values: list[Value]) -> NDArray[np.float64]:
    """Return two rows of sort keys: one read with the day first, and one with the month first."""
    kinds = KINDS["time_day_first"], KINDS["time_month_first"]
    return np.stack([order_keys(parse_uncached(values, kind)) for kind in kinds])


class _Memo(dict[T, bytes]):
    """Caches a function's results. Unlike `lru_cache`, it keeps no long text alive.

    It pays because many spellings share a part.
    """

    def __init__(self, compute: Callable[[T], bytes]) -> None:
        self._compute: Callable[[T], bytes] = compute

    def __missing__(self, key: T) -> bytes:
        """Compute the result, and cache it unless the key is long. A full cache is emptied."""
        result = self._compute(key)
        if len(self) >= _MEMO_SIZE:
            self.clear()
        if len(key if isinstance(key, str) else "".join(key)) <= _LONGEST_MEMO:
            self[key] = result
        return result


def _strong_hash(text: str) -> bytes:
    """Return a 64-bit hash. Equal hashes are taken for equal values, and models store them."""
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()


def _weak_hashes(width: int, texts: tuple[str, ...]) -> bytes:
    """Pack the CRC-32 of the first `width` texts, padded with zeros."""
    hashes = [crc32(text.encode("utf-8", "surrogatepass")) for text in texts[:width]]
    return struct.pack(f"<{len(hashes)}I", *hashes).ljust(4 * width, b"\0")


def _short_hashes(forms: tuple[str, ...]) -> bytes:
    """Pack the low half of each partial form's strong hash, padded with zeros."""
    halves = [_digest(form)[:4] for form in forms if form]
    return b"".join(halves[:MAX_PARTIAL]).ljust(4 * MAX_PARTIAL, b"\0")


def _table(rows: Iterable[bytes], width: int) -> NDArray[np.uint32]:
    return np.frombuffer(b"".join(rows), "<u4").reshape(-1, width)


_clock_reading = _Memo(_pack_clock).__getitem__
_digest = _Memo(_strong_hash).__getitem__
_hash_details = _Memo(partial(_weak_hashes, MAX_DETAILS)).__getitem__
_hash_pieces = _Memo(partial(_weak_hashes, MAX_PIECES)).__getitem__
_hash_partial = _Memo(_short_hashes).__getitem__
