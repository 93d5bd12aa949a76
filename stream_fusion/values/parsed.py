"""Parses values into arrays of fixed-size numeric rows, which hold all that scoring needs."""

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, compress, count, islice, repeat
from operator import not_
from typing import Any
from zlib import adler32, crc32

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.values.dates import frame_and_clock, read_clock
from stream_fusion.values.kinds import KINDS, interpret, spellings_of
from stream_fusion.values.meaning import MAX_DETAILS, MAX_PARTIAL, Kind, Meaning, Value
from stream_fusion.values.normalization import as_utf8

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
        ("is_placeholder", "?"),
        ("is_invalid", "?"),
        ("is_dated", "?"),
        ("may_be_copy", "?"),
        ("is_copy", "?"),  # It is a lossy copy, and is read as another value of its cell.
        ("partial", "<u4", MAX_PARTIAL),  # The low halves of their canonical hashes.
        ("details", "<u4", MAX_DETAILS),
        ("pieces", "<u4", MAX_PIECES),  # These come last, since the cache drops trailing zeros.
    ],
    align=True,
)
ParsedValues = NDArray[Any]  # Of PARSED_VALUE.

_CACHE_SIZE = 300_000  # About 70 MB when full.
_LONGEST_CACHED = 256
_CHUNK = 2048  # The meanings of this many values stay in the processor's cache.
_FEW = 100  # For fewer values, the fixed cost of parsing is more than their own.
_CLOCK_READING = np.dtype([("canonical", "<i8"), ("seconds", "<i8"), ("piece", "<u4")])
_RAW = np.dtype((np.bytes_, PARSED_VALUE.itemsize))  # NumPy strips and restores trailing zeros.
_MIXERS = np.cumprod(np.full(MAX_DETAILS, 0x5851F42D4C957F2D))  # Overflow wraps, as intended.
_EMPTY_HASH = blake2b(digest_size=8)
SECONDS_A_YEAR = 365.2425 * 86_400


def _bare_row(is_placeholder: bool, is_invalid: bool) -> bytes:
    """Return a packed row that has nothing but these two flags."""
    row = np.zeros(1, PARSED_VALUE)
    row["magnitude"], row["is_placeholder"], row["is_invalid"] = np.nan, is_placeholder, is_invalid
    return bytes(row.view(_RAW)[0])


_BARE_ROWS = [[_bare_row(first, second) for second in (False, True)] for first in (False, True)]


class ValueParser:
    """Parses values under a kind, and caches recent spellings from call to call."""

    def __init__(self) -> None:
        self._known: dict[Kind, dict[str, bytes]] = {}

    def parse(self, values: list[Value], kind: Kind) -> ParsedValues:
        """Return a `PARSED_VALUE` row for each value, in a new array that the caller may change."""
        return self.parse_all([(values, kind, None)])

    def parse_all(self, columns: Iterable[tuple[list[Value], Kind, Flags | None]]) -> ParsedValues:
        """Parse several lists of values, each under its kind, and return their rows end to end.

        A list may come with flags for the values that will be compared with no other. The row of
        such a value may say only whether it is a placeholder or invalid.
        """
        rows: list[bytes] = []
        few: list[tuple[int, Value, Kind]] = []
        for values, kind, is_alone in columns:
            known, first = self._known.setdefault(kind, {}), len(rows)
            found = list(map(known.get, _cache_keys(values), repeat(b"")))
            for place in () if is_alone is None else is_alone.nonzero()[0].tolist():
                if not found[place]:
                    meaning = interpret(kind, values[place], False)
                    found[place] = _BARE_ROWS[meaning.is_placeholder][meaning.is_invalid]
            rows += found
            places = list(compress(count(first), map(not_, found)))
            new = list(compress(values, map(not_, found)))
            if len(new) < _FEW:
                few += zip(places, new, repeat(kind))
                continue
            for start in range(0, len(new), _CHUNK):
                chunk = new[start : start + _CHUNK]
                parsed = parse_uncached(chunk, kind)
                self._keep(rows, places[start : start + _CHUNK], chunk, repeat(known), parsed)
        if few:
            places, new, kinds = map(list, zip(*few, strict=True))
            parsed = _identified(_parse_meanings(new, kinds), new)
            self._keep(rows, places, new, map(self._known.__getitem__, kinds), parsed)
        return np.array(rows, _RAW).view(PARSED_VALUE)

    def _keep(
        self,
        rows: list[bytes],
        places: list[int],
        values: list[Value],
        caches: Iterable[dict[str, bytes]],
        parsed: ParsedValues,
    ) -> None:
        """Put newly parsed values in their places among `rows`, and each in its kind's cache."""
        packed = parsed.view(_RAW).tolist()
        for place, value, known, row in zip(places, values, caches, packed, strict=False):
            rows[place] = row
            if type(value) is str and 0 < len(value) <= _LONGEST_CACHED:
                known[value] = row
        while sum(map(len, self._known.values())) > _CACHE_SIZE:
            # The kind with the most spellings is the one whose values repeat least.
            known = max(self._known.values(), key=len)
            for oldest in list(islice(known, len(known) // 8 + 1)):
                del known[oldest]


def _cache_keys(values: list[Value]) -> list[str]:
    """Return the values with a blank, which is never cached, for each one that is not text."""
    if set(map(type, values)) <= {str}:
        return values
    return [value if type(value) is str else "" for value in values]


def parse_uncached(values: list[Value], kind: Kind) -> ParsedValues:
    """Return a `PARSED_VALUE` row for each value, without using a `ValueParser`'s cache."""
    if kind.name == "time":
        return _identified(_parse_times(values, kind), values)
    return _identified(_parse_meanings(values, repeat(kind)), values)


def _identified(parsed: ParsedValues, values: list[Value]) -> ParsedValues:
    """Fill in the hashes that tell each value's meaning, and its spelling, from others."""
    parsed["identity"] = parsed["canonical"] + parsed["details"] @ _MIXERS
    spellings = spellings_of(values)
    high, low = (np.fromiter(map(of, spellings), np.int64, len(values)) for of in (crc32, adler32))
    parsed["spelling"] = high << 32 | low
    return parsed


def _parse_meanings(values: list[Value], kinds: Iterable[Kind]) -> ParsedValues:
    """Interpret each value, and fill in the fields of its row that come from its `Meaning`."""
    parsed = np.zeros(len(values), PARSED_VALUE)
    if not values:
        return parsed
    columns = zip(*map(astuple, map(interpret, kinds, values)), strict=True)
    fields = dict(zip(Meaning.__struct_fields__, columns, strict=True))
    parsed["canonical"] = _strong_hashes(fields["canonical"])
    for field in "details", "pieces":
        if any(fields[field]):
            texts, slots = _flattened(fields[field], PARSED_VALUE[field].shape[0])
            parsed[field][slots] = np.fromiter(map(crc32, as_utf8(texts)), np.uint32, len(texts))
    if any(shorter := fields["partial"]):
        if "" in chain.from_iterable(shorter):
            shorter = tuple(tuple(filter(None, forms)) for forms in shorter)
        texts, slots = _flattened(shorter, MAX_PARTIAL)
        parsed["partial"][slots] = _strong_hashes(texts).astype(np.uint32)
    for field in "magnitude", "quality", "is_placeholder", "is_invalid", "is_dated", "may_be_copy":
        parsed[field] = np.fromiter(fields[field], PARSED_VALUE[field], len(values))
    instants = (parsed["magnitude"] - np.fromiter(fields["utc_offset"], float, len(values))) * 1e6
    parsed["instant"] = np.where(np.isnan(instants), 0, instants)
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
    if not any(clocks):
        return _parse_meanings(values, repeat(kind))
    readings = np.frombuffer(b"".join(map(_clock_reading, clocks)), _CLOCK_READING)
    templates = np.where(
        readings["seconds"] * readings["seconds"][templates] > 0, templates, places
    )
    distinct, inverse = np.unique(templates, return_inverse=True)
    parsed = _parse_meanings(list(map(values.__getitem__, distinct.tolist())), repeat(kind))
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
    parsed[others] = _parse_meanings(list(map(values.__getitem__, others.tolist())), repeat(kind))
    return parsed


@lru_cache(1 << 14)
def _clock_reading(text: str) -> bytes:
    """Pack a clock as a `_CLOCK_READING`. Its seconds are 0 if it is invalid or has a fraction."""
    canonical, seconds = (text and read_clock(text)) or ("", 0.0)
    whole = int(seconds) if seconds % 1 == 0 else 0
    return struct.pack("<qqI", _strong_hashes([canonical])[0], whole, crc32(canonical.encode()))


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


def _strong_hashes(texts: Sequence[str]) -> Indices:
    """Return 64-bit hashes. Equal hashes are taken for equal values, and models store them."""
    digests, new = [], _EMPTY_HASH.copy  # A copy is quicker to make than a new one.
    for text in as_utf8(texts):
        digest = new()
        digest.update(text)
        digests.append(digest.digest())
    return np.frombuffer(b"".join(digests), "<i8")


def _flattened(
    rows: Sequence[tuple[str, ...]], width: int
) -> tuple[list[str], tuple[Indices, ...]]:
    """Return the first `width` texts of each row end to end, and each one's row and column."""
    sizes = np.fromiter(map(len, rows), np.intp, len(rows))
    if (widest := sizes.max()) > width:
        return _flattened([row[:width] for row in rows], width)
    return list(chain.from_iterable(rows)), (np.arange(widest) < sizes[:, None]).nonzero()
