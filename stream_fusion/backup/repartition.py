"""Spreads the tables of a backup over a new service's partitions, however many it has.

Most entries belong to one record, cluster or subject, and go to that key's partition. What
describes a whole partition, such as its tally of facts, is left out or reset, and the workers
compute it again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import groupby

import msgspec
from msgspec.structs import replace

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode, encode_sorted
from stream_fusion.engine.entities.emitting import VERSION_BASE, decode_emitted
from stream_fusion.engine.entities.ignoring import IGNORED, ignored_by_any
from stream_fusion.engine.entities.table import RefusionProgress
from stream_fusion.engine.facts.buffer import FactProgress
from stream_fusion.engine.facts.documents import decode_withdrawal, entries_of, prevailing
from stream_fusion.engine.facts.erased_ids import decode_erased
from stream_fusion.engine.locations.membership import cluster_of, decode_record
from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Change, Sweep
from stream_fusion.formats.messages.envelopes import pack, unpack
from stream_fusion.fusion.changes import Truncation
from stream_fusion.stream.ports import Outgoing
from stream_fusion.stream.position import POSITION, Position
from stream_fusion.stream.topology import (
    TopicLayout,
    Topics,
    partition_of,
    partitions_of,
    record_key,
)

# A restore adds this to every `version`, since the old service may have gone on after the backup.
VERSION_STEP = 1_000_000

Entry = tuple[bytes, int, bytes]  # A key, the partition that had it, and its value.

# Of the entities table: the service's own keys, a partition's progress, and the counts of facts.
_RECOMPUTED = (
    b"!",
    b"p:",
    keys.UNCOUNTED,
    keys.UNDECIDED,
    keys.COUNTED,
    keys.AGES,
    keys.TALLY,
    keys.DOCUMENTS,
    keys.WITHDRAWAL_AGES,
)


class Repartition:
    """Makes the messages of a new service's changelogs and feeds from a backup.

    Call `changelog` for both tables before `feed`.
    """

    def __init__(self, topics: Topics, layout: TopicLayout, old_partitions: int) -> None:
        self._topics, self._layout, self._old_partitions = topics, layout, old_partitions
        self._all = range(layout.partitions)
        # Per table, the changes that every new partition must apply by itself.
        self._for_all: dict[str, dict[bytes, Change]] = {LOCATIONS: {}, ENTITIES: {}}

    def changelog(self, table: str, entries: Iterable[Entry]) -> Iterator[Outgoing]:
        """Yield the messages of a table's new changelog, from its old entries in key order."""
        topic = self._topics.changelogs[table]
        place = self._locations if table == LOCATIONS else self._entities
        yield from (Outgoing(topic, value, key, number) for key, number, value in place(entries))
        # With no output topic in their position, the workers publish all that the table holds.
        position = encode(replace(Position.first(self._layout, table), output_id=""))
        yield from (Outgoing(topic, position, POSITION, number) for number in self._all)

    def feed(self, table: str, in_flight: Iterable[bytes | None]) -> Iterator[Outgoing]:
        """Yield the messages of a table's new feed, from those that the old one had not applied."""
        yield from self._routed(table, self._for_all[table].values())
        for message in in_flight:
            with suppress(InvalidItem):  # Someone else's message is no change.
                changes = unpack(message, "The backup").changes
                yield from self._routed(table, (c for c in changes if type(c) is not Sweep))

    def _locations(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yield the entries of the locations table, each with its new partition."""
        waiting = Counter[int]()
        for key, _, value in entries:
            if key.startswith(keys.LOCATIONS):
                record = decode_record(value)
                number = partition_of(record_key(record.change), self._layout.partitions)
                waiting[number] += not (record.change.is_empty or cluster_of(record))
                yield key, number, value
            elif key.startswith(keys.TRUNCATIONS):
                # Each new partition must sweep its own records, which a truncate makes it do.
                self._for_all[LOCATIONS][value] = msgspec.json.decode(value, type=Truncation)
        yield from ((keys.WAITING, number, encode(count)) for number, count in waiting.items())

    def _entities(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yield the entries of the entities table, each with its new partition."""
        with_facts, facts_only, version_base = set[int](), Counter[int](), 0
        for key, group in groupby(entries, lambda entry: entry[0]):
            values = [value for _, _, value in group]
            if key == VERSION_BASE:
                version_base = int(values[0])
            elif key == IGNORED:
                ignored = encode_sorted(ignored_by_any(values))
                yield from ((key, number, ignored) for number in self._all)
            elif key.startswith(keys.ERASED):
                yield from self._erased_id(key, values)
            elif key.startswith(keys.WITHDRAWALS):
                with_facts.update(self._all)
                kept = entries_of(reduce(prevailing, map(decode_withdrawal, values))).items()
                yield from ((name, number, value) for name, value in kept for number in self._all)
            elif not key.startswith(_RECOMPUTED):
                number = partition_of(keys.name_in(key), self._layout.partitions)
                if key.startswith(keys.CLAIMS):
                    with_facts.add(number)
                is_version = key.startswith(keys.VERSIONS)
                facts_only[number] += is_version and decode_emitted(values[0]).is_facts_only
                yield key, number, values[0]
        yield from ((keys.FACTS_ONLY, number, encode(n)) for number, n in facts_only.items())
        for number in self._all:
            yield VERSION_BASE, number, encode(version_base + VERSION_STEP)
            yield keys.REFUSION, number, encode(RefusionProgress("", b"", emit_all=True))
            if number in with_facts:
                yield keys.FACT_PROGRESS, number, encode(FactProgress(revision=1))

    def _erased_id(self, key: bytes, values: list[bytes]) -> Iterator[Entry]:
        """Yield an erased id's entry for every partition, or queue it for the feeds."""
        if values != values[:1] * self._old_partitions:
            # Some partition still has facts to remove, which it does when the erasure arrives.
            # Any later change to the id is in flight, and follows it.
            with suppress(msgspec.ValidationError):  # An older format's is left to its migration.
                self._for_all[ENTITIES][key] = decode_erased(values[0])
                return
        yield from ((key, number, values[0]) for number in self._all)

    def _routed(self, table: str, changes: Iterable[Change]) -> Iterator[Outgoing]:
        """Yield feed messages that take these changes to their new partitions, in order."""
        routed: dict[int, list[Change]] = {}
        for change in changes:
            for number in partitions_of(table, change, self._layout.partitions):
                routed.setdefault(number, []).append(change)
        for number, of_partition in routed.items():
            for value in pack(of_partition, None):
                yield Outgoing(self._topics.feeds[table], value, None, number)
