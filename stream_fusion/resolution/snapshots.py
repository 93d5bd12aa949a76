"""A snapshot file has all records of its sources, so any other record of theirs is deleted."""

from collections import Counter
from collections.abc import Collection, Iterable

from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.changes import RecordChange, RecordId
from stream_fusion.resolution.clustering import UNSENT


def deletes(
    stored: Iterable[RecordId],
    snapshot: Collection[RecordId],
    sources: Collection[str],
    force: bool,
) -> list[RecordChange]:
    """Return a delete for each stored record of these sources that the snapshot lacks.

    The deletes are undated, so they outrank all that came before. Without `force`, it raises
    `FusionError` if a source would lose more than half of its records.
    """
    of_sources = [record for record in stored if record[0] in sources]
    gone = sorted(record for record in of_sources if record not in snapshot)
    totals = Counter(source for source, _ in of_sources)
    for source, count in Counter(source for source, _ in gone).items():
        if 2 * count > totals[source] and not force:
            whose = f"of {source!r}" if source else "without a source"
            raise FusionError(
                f"This snapshot would delete {count:,} of the {totals[source]:,} records {whose}. "
                "Check that the file is whole and its ids are as before; if so, give --force. "
                "Nothing was sent."
            )
    return [RecordChange(UNSENT, *record, None, {}) for record in gone]
