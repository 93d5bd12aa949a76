"""The locations table may hold a record without its values, which then only its entity has.

Release 0.1.0 stored records so. The entity may lie in any partition, so a migration cannot fill
the values in. Instead, a record stays in its own cluster when it is assigned to another, and sends
`ValuesWanted` there. The entity answers with `RecoveredValues`, and then the record moves.
"""

from msgspec.structs import replace

from stream_fusion.core.errors import InvalidItem
from stream_fusion.engine.state.forwards import RecoveredValues, ValuesWanted
from stream_fusion.engine.state.latest import CurrentRecord
from stream_fusion.fusion.changes import RecordChange


def lacks_values(change: RecordChange) -> bool:
    """Return whether the record is stored without its values."""
    return _predates_values(change) and not change.values and change.cluster_id is not None


def request_values(record: CurrentRecord, cluster_id: str) -> list[ValuesWanted]:
    """Return the request to the record's cluster, if only its missing values keep it there."""
    change, membership = record.change, record.membership
    if membership and membership.cluster(change.cluster_id) != cluster_id:
        return [ValuesWanted(cluster_id, change.source, change.record_id)]
    return []


def with_values(record: CurrentRecord, answer: RecoveredValues) -> CurrentRecord:
    """Return the record with the recovered values, unless a later change has brought its own."""
    if not lacks_values(record.change):
        return record
    return replace(record, change=replace(record.change, values=answer.values, unavailable=()))


def check_can_inherit(current: RecordChange, change: RecordChange) -> None:
    """Raise `InvalidItem` if the change leaves out fields whose stored values may be missing."""
    if change.unavailable and _predates_values(current):
        raise InvalidItem(
            "bad_field",
            "A field is marked unavailable, and the row has not come whole since the upgrade. "
            "Have Debezium snapshot the table again.",
        )


def _predates_values(change: RecordChange) -> bool:
    """Return whether the change was stored before the table kept the values of every record."""
    return change.stamp.timestamp is None and change.unavailable is None
