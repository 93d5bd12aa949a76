"""This module keeps ids stable, by matching each cluster of a run to an existing entity."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain, count

from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.changes import RecordId
from stream_fusion.resolution.history import Run

_is_generated = re.compile(r"e[0-9a-f]{16}").fullmatch  # By `new_id`.


@dataclass(frozen=True)
class Matching:
    """The id that each cluster of a run gets, and what that does to the present entities."""

    ids: dict[str, str]  # By label.
    merges: dict[str, str]  # Each id that vanishes, with its survivor.
    kept: int  # The number of clusters that get the id of a present entity.
    renamed: int  # The number of those whose label differs from that id.
    splits: set[str]  # Entities whose records end up in several.
    reassigned: set[str]  # Kept ids whose cluster has none of the entity's records.


def match(
    run: Run,
    present: Mapping[RecordId, str],
    is_member: Callable[[RecordId], bool],
    used: Container[str],
    as_given: bool = False,
    earlier: tuple[Sequence[tuple[str, str]], Sequence[tuple[str, str]]] = ((), ()),
    erased: Container[str] = (),
) -> Matching:
    """Give each cluster of the run an id, preferring the entity that it overlaps most.

    `present` has each record's entity. A record that is not a member there, as it is pinned
    elsewhere or does not exist, counts only where the members leave a tie, and keeps no id alive.

    `earlier` has the pairs of a label and an id that `earlier_ids` found by members, and by other
    records. Each list comes before the present pairs of its kind.

    A cluster with members does not get an `erased` id from its other records, since that would
    let the erased entity's facts in again.

    >>> present = {("crm", "1"): "ann", ("crm", "2"): "bob"}
    >>> match({("crm", "1"): "bob", ("crm", "2"): "ann"}, present, bool, {"ann", "bob"}).ids
    {'bob': 'ann', 'ann': 'bob'}
    """
    clusters: dict[str, list[RecordId]] = defaultdict(list)
    overlaps, of_members = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for record, label in run.items():
        clusters[label].append(record)
        if entity := present.get(record):
            overlaps[label, entity] += 1
            of_members[label, entity] += is_member(record)
    first = {label: min(records) for label, records in clusters.items()}

    def rank(pair: tuple[str, str]) -> tuple[object, ...]:
        # Ties rest on the run alone. Applying a part of it only adds to the pairs that won.
        label, entity = pair
        size = len(clusters[label])
        by_id = label != entity, bool(_is_generated(entity))  # A split's id is the younger one.
        return -of_members[pair], -overlaps[pair], size, by_id, first[label], entity

    pairs = sorted(overlaps, key=rank)
    with_members = (pair for pair in pairs if of_members[pair])
    others = (
        (label, entity)
        for label, entity in pairs
        if entity not in erased or not any(map(is_member, clusters[label]))
    )
    preferred = chain(earlier[0], with_members, earlier[1], others)
    ids = {label: label for label in clusters} if as_given else _take_ids(preferred)
    entities = set(present.values())
    kept = [label for label, entity in ids.items() if entity in entities]
    for label in clusters.keys() - ids.keys():
        ids[label] = new_id(clusters[label], used)
    staying = {name for record, name in present.items() if record not in run and is_member(record)}
    alive, merges = staying.union(ids.values()), dict[str, str]()
    for label, entity in pairs:
        if entity not in alive:
            merges.setdefault(entity, ids[label])
    parts = Counter(entity for pair in pairs if ids[pair[0]] != (entity := pair[1]))
    parts.update(staying.union(entity for label, entity in pairs if ids[label] == entity))
    renamed = sum(ids[label] != label for label in kept)
    splits = {entity for entity, number in parts.items() if number > 1}
    reassigned = {ids[label] for label in kept if (label, ids[label]) not in overlaps} - staying
    return Matching(ids, merges, len(kept), renamed, splits, reassigned)


def new_id(records: Iterable[RecordId], used: Container[str]) -> str:
    """Return an unused id that is derived from the records.

    The same records get the same id, until that is in use. No spreadsheet reads it as a number.

    >>> new_id([("crm", "1")], ()) != new_id([("crm", "1")], {new_id([("crm", "1")], ())})
    True
    """
    members = sorted(records)
    ids = (f"e{blake2b(encode((step, members)), digest_size=8).hexdigest()}" for step in count())
    return next(candidate for candidate in ids if candidate not in used)


def _take_ids(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Match labels to ids greedily, in the order of the pairs, using each of them only once."""
    ids, taken = dict[str, str](), set[str]()
    for label, entity in pairs:
        if label not in ids and entity not in taken:
            ids[label] = entity
            taken.add(entity)
    return ids
