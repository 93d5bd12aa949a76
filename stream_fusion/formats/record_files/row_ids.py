"""Generate ids for rows that have none, from a hash of the content and an occurrence number.

Sending a file again must replace its records, so an id may never change between releases.
Each filled cell has a digest of its column's name and its value, and a row's hash is their sum.
So the order of columns and rows, blank cells and the header's case make no difference.
`engine.erased_ids.is_content_id` recognizes these ids by their form.
"""

from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Indices
from stream_fusion.core.json_codec import encode_lines, encode_sorted
from stream_fusion.formats.tables.file_columns import FileColumn
from stream_fusion.records.batch import Column

_HASH_BYTES = 10  # Two of a billion different rows share an id with a chance under a millionth.


def row_ids(columns: Iterable[tuple[str, FileColumn]], length: int, rows: Indices) -> Column:
    """Return a content-based id for each of these rows, in a table of this length."""
    sums = np.zeros((length, 2), np.uint64)
    for name, column in columns:
        sums[column.at] += _digests(name, column.cells).take(column.cells.codes, axis=0)
    sums = sums if len(rows) == length else sums[rows]
    hashes = sums.astype(">u8").view(np.uint8)[:, :_HASH_BYTES]
    ids = (hashes.tobytes().hex(" ", _HASH_BYTES) + " ").replace(" ", "-1 ").split()[: len(rows)]
    halves = np.sort(sums[:, 0])
    maybe_repeated = np.isin(sums[:, 0], halves[1:][halves[1:] == halves[:-1]])
    occurrences: Counter[str] = Counter()
    for place in np.flatnonzero(maybe_repeated).tolist():
        occurrences[first := ids[place]] += 1
        ids[place] = f"{first[:-1]}{occurrences[first]}"
    return Column(np.arange(len(rows)), ids)


def _digests(name: str, column: Column) -> NDArray[np.uint64]:
    """Return a digest of two numbers for each distinct value, then two zeros for a blank cell."""
    prefix, values = encode_sorted(name), column.values
    if not (is_text := set(map(type, values)) <= {str}):
        values = msgspec.json.decode(encode_sorted(values))  # The hash takes decimals as floats.
    start, digests = blake2b(prefix, digest_size=16).copy, []
    for value in encode_lines(values).splitlines() if is_text else map(encode_sorted, values):
        (digest := start()).update(value)
        digests.append(digest.digest())
    return np.frombuffer(b"".join([*digests, bytes(16)]), "<u8").reshape(-1, 2)
