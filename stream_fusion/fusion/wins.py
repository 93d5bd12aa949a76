"""Finds which of an entity's claims agree with its fused record."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Kind, Meaning, Value, is_same_value

# A record, the attribute as it spells it, the same as the fused record does, and whether it won.
JudgedClaim = tuple[RecordChange, str, str, bool]


def claims_and_wins(records: Collection[RecordChange], fused: FusedRecord) -> Iterator[JudgedClaim]:
    """Yield each claim of these records, and whether it won. Blank text is no claim.

    A claim wins if the evidence lists its record, or if it equals the fused value. The evidence
    lists only the first few records, so the other winners are worked out from its total.
    """
    spelling_of = cache(fused.spelling_of)
    cells = defaultdict[str, list[tuple[RecordChange, str]]](list)
    for record in records:
        for given, value in record.values.items():
            if value is not None and (type(value) is not str or value.strip()):
                cells[spelling_of(given)].append((record, given))
    for name, claims in cells.items():
        values = [record.values[given] for record, given in claims]
        winner, evidence = fused.values.get(name), fused.evidence.get(name)
        wins = [value == winner for value in values]
        if evidence and not all(wins):
            _mark_listed(wins, [record for record, _ in claims], values, evidence)
            if evidence.records_total > len(evidence.records):
                is_whole = len(records) >= fused.members_total
                for place in _unlisted_winners(values, wins, winner, evidence, is_whole):
                    wins[place] = True
        for (record, given), has_won in zip(claims, wins, strict=True):
            yield record, given, name, has_won


def _mark_listed(
    wins: list[bool], records: list[RecordChange], values: list[Value], evidence: Evidence
) -> None:
    """Mark the claims of the records that the evidence lists.

    A held value does not win, although its record may be listed for the value that it had before.
    """
    listed = {(ref.source or "", ref.record_id) for ref in evidence.records}
    held = [other.value for other in evidence.alternatives if other.held]
    for place, record in enumerate(records):
        if (record.source, record.record_id) in listed and values[place] not in held:
            wins[place] = True


def _unlisted_winners(
    values: list[Value], wins: list[bool], winner: Value, evidence: Evidence, is_whole: bool
) -> list[int]:
    """Return the places of the claims that the evidence counts, but that `wins` does not have yet.

    If `is_whole`, these are all of the cell's claims, so their number often settles it. Otherwise
    their meanings do.
    """
    rivals = [other.value for other in evidence.alternatives]
    missing = evidence.records_total - sum(wins)
    places = [at for at, value in enumerate(values) if not wins[at] and value not in rivals]
    if missing <= 0 or not places:
        return []
    if is_whole and missing >= len(places):
        return places
    spellings = {repr(value): value for at, value in enumerate(values) if wins[at]}
    winning = _meanings([winner, *spellings.values()])
    losing = _meanings(rivals)
    agreeing, unclear = [], []
    for place, meaning in zip(places, _meanings([values[at] for at in places]), strict=True):
        if any(is_same_value(meaning, other) for other in winning):
            agreeing.append(place)
        elif not (meaning.is_placeholder or any(is_same_value(meaning, other) for other in losing)):
            unclear.append(place)
    return (agreeing + unclear if is_whole or not rivals else agreeing)[:missing]


def _meanings(values: list[Value | None]) -> list[Meaning]:
    return [interpret(Kind(), value) for value in values if value is not None]
