"""This module finds other entities' facts and overrides that still concern an erased entity."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.override_tracking import decode_tracked_override
from stream_fusion.engine.facts.subject import decode_claim
from stream_fusion.engine.overrides.placement import OverrideStatus, status_of
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import RecordLocation
from stream_fusion.engine.state.latest import claim_of, is_live
from stream_fusion.fusion.changes import RecordId


class Leftover(NamedTuple):
    """Says where such a fact or override is, without holding its value."""

    kind: str  # "Fact" or "Override".
    name: str  # The fact's relation, or the override's attribute.
    cluster_id: str


def leftovers(
    changelog: Iterable[tuple[bytes, bytes | None]],
    cluster_ids: Collection[str],
    records: Collection[RecordId],
) -> list[Leftover]:
    """Find facts whose object is one of the ids, and overrides that outlast some of the records.

    The entities' changelog is read in order, and only what matches is held in memory.
    """
    found: dict[bytes, set[Leftover]] = {}
    for key, value in changelog:
        found.pop(key, None)
        if value and (
            matches := {*_facts(key, value, cluster_ids), *_override(key, value, records)}
        ):
            found[key] = matches
    return sorted(set().union(*found.values()))


def _facts(key: bytes, value: bytes, cluster_ids: Collection[str]) -> Iterator[Leftover]:
    """Yield the entry's facts whose object is an erased id, and whose subject is not."""
    if not key.startswith(keys.CLAIMS) or not any(encode(name) in value for name in cluster_ids):
        return
    if key == keys.named(keys.CLAIMS, keys.name_in(key)):  # This key holds decisions, not claims.
        return
    for contenders in filter(is_live, decode_claim(value).values()):
        claim = claim_of(contenders[0])
        is_erased = claim.root in cluster_ids or claim.subject in cluster_ids
        if claim.object in cluster_ids and not is_erased:
            yield Leftover("Fact", claim.relation, claim.subject)


def _override(key: bytes, value: bytes, records: Collection[RecordId]) -> Iterator[Leftover]:
    """Yield the entry's override if it was ever on an erased record, and outlasts the erasure."""
    if not key.startswith(keys.TRACKED_OVERRIDES):
        return
    tracked = decode_tracked_override(value)
    if not any(record in records for record in tracked.override.all_records):
        return
    reports = zip(tracked.override.records or (), tracked.reports, strict=True)
    status = status_of(
        [_ERASED if record in records else report for record, report in reports],
        any(record in records for record in tracked.override.former_records),
    )
    if status is not OverrideStatus.GONE:
        place = status if isinstance(status, str) else tracked.override.cluster_id
        yield Leftover("Override", tracked.override.attribute, place)


_ERASED = RecordLocation(exists=False, cluster_id=None, is_erased=True)
