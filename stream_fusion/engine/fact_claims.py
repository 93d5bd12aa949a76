"""Accepted facts as claims on the attributes that the config maps their relations to."""

from collections.abc import Mapping

from stream_fusion.engine.changes import RecordChange, Stamp
from stream_fusion.engine.fused import AcceptedFacts
from stream_fusion.values.folding import caseless

FACT_SOURCE = "facts"

_NO_TIME = Stamp(-(2**62), 0, 0, 0, "", dated=False)  # Older than any record.


def fact_records(
    facts: Mapping[str, AcceptedFacts], attribute_of: dict[str, str]
) -> dict[str, list[RecordChange]]:
    """A record for each fact. Its probability plays no part: the stream knows it only roughly."""
    records: dict[str, list[RecordChange]] = {}
    for relation, attribute in attribute_of.items():
        for subject, accepted in facts.items():
            for fact in accepted.get(relation, ()):
                record_id = f"{relation}={caseless(fact.object)}"
                claim = {attribute: fact.object}
                record = RecordChange(_NO_TIME, FACT_SOURCE, record_id, subject, claim)
                records.setdefault(subject, []).append(record)
    return records
