"""A command or a page completes a steward's override here before sending it."""

from msgspec.structs import replace

from stream_fusion.engine.overrides.placement import first_records
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.contradiction import digests
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.review_items import all_member_ids, claimed_values


def bind_to_entity(change: OverrideChange, entity: FusedRecord | None) -> OverrideChange:
    """Return the override with the entity's present records and claimed values filled in.

    An override that already names its records is returned unchanged.
    """
    if entity is None or change.records is not None:
        return change
    if (members := all_member_ids(entity)) and first_records(members) == members:
        change = replace(change, records=members)
    attribute = entity.spelling_of(change.attribute)
    if change.deleted or change.seen or attribute not in entity.evidence:
        return change
    claimed = claimed_values(entity.values.get(attribute), entity.evidence[attribute])
    return replace(change, seen=digests(claimed))
