"""Refuse files that are small on disk but would fill the memory once they are read.

A file may expand in proportion to its size, and any file may expand to a fixed amount. The limits
are far above what real exports reach, so that only a damaged or degenerate file meets them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stream_fusion.core.errors import FusionError

# These estimate the memory that a table takes, apart from its text.
BYTES_PER_ROW = 256
BYTES_PER_CELL = 8


class Limit(NamedTuple):
    """Allows a file to expand to `ratio` times its size, or to `least_bytes` if that is more."""

    least_bytes: int
    ratio: int


UNPACKED = Limit(16 * 10**6, 200)  # For the bytes in a gzip file or a zip archive.
DECODED = Limit(128 * 10**6, 1000)  # For the cells of a table, which may share one stored value.


@dataclass
class Budget:
    """Counts the bytes that a file expands to, and raises an error once they pass the limit."""

    place: object
    file_size: int
    limit: Limit
    remedy: str
    spent: int = 0

    @cached_property
    def allowed(self) -> int:
        return max(self.limit.least_bytes, self.limit.ratio * self.file_size)

    def spend(self, size: int, cause: str) -> None:
        """Count this many more bytes, and raise an error if the total is over the limit.

        `cause` names what expands, as the subject of a sentence, such as "its 9,000 rows".
        """
        self.spent += size
        if self.spent > self.allowed:
            raise FusionError(
                f"{self.place}: {cause} would expand this file of {self.file_size:,} bytes to over "
                f"{self.allowed // 10**6:,} MB, which is more than {self.limit.ratio:,} times its "
                f"size. {self.remedy}"
            )
