"""A file that is all that its sources hold."""

from collections import Counter
from collections.abc import Collection, Iterable

from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.changes import RecordChange, RecordId
from stream_fusion.resolution.clustering import UNSENT


def deletes(
    held: Iterable[RecordId], snapshot: Collection[RecordId], sources: Collection[str], force: bool
) -> list[RecordChange]:
    """For the sources' other records. They are undated, so they outrank all that came before."""
    own = [record for record in held if record[0] in sources]
    gone = sorted(record for record in own if record not in snapshot)
    totals = Counter(source for source, _ in own)
    for source, count in Counter(source for source, _ in gone).items():
        if 2 * count > totals[source] and not force:
            whose = f"of {source!r}" if source else "without a source"
            raise FusionError(
                f"This snapshot would delete {count:,} of the {totals[source]:,} records {whose}. "
                "Check that the file is whole and its ids are as before; if so, give --force. "
                "Nothing was sent."
            )
    return [RecordChange(UNSENT, *record, None, {}) for record in gone]
