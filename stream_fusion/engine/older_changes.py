"""This module counts a file's changes that lose to a stored change with a later `updated_at`."""

from collections import Counter
from collections.abc import Iterable

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.documents import decode_withdrawal
from stream_fusion.engine.facts.subject import claim_key, decode_claim
from stream_fusion.engine.locations.membership import decode_record
from stream_fusion.engine.older_withdrawals import NEVER, SentWithdrawals, StoredWithdrawals
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.latest import claim_slot
from stream_fusion.engine.state.parts import decode_part
from stream_fusion.engine.state.withdrawals import stored_form
from stream_fusion.fusion.changes import (
    ClaimChange,
    FactChange,
    OverrideChange,
    RecordChange,
    Withdrawal,
)

OrderedChange = RecordChange | ClaimChange | OverrideChange

_UNDATED = 2**63  # A change without a time replaces whatever was sent before it.
_ALL = encode(None)  # The slot of a retraction without a provenance, which competes with all.


class OlderChanges:
    """Compares the changes of a file with the stored ones, to count those that are older.

    Its memory grows with the file, and not with the service.

    Changes compete if they have one key of a table, and one slot within that key. A file's rows for
    one slot count only if even the newest of them is older, so a file may hold a record's history.
    """

    def __init__(self) -> None:
        self._keys: set[bytes] = set()
        # These are by key and slot, joined.
        self._sent: dict[bytes, int] = {}
        self._more_rows = Counter[bytes]()
        self._stored: dict[bytes, int] = {}
        self._newest_of_key: dict[bytes, int] = {}
        self._key_of: dict[bytes, bytes] = {}  # For claims only.
        self._fact_of: dict[bytes, FactChange] = {}  # For dated extractions from a document only.
        self._sent_withdrawals, self._stored_withdrawals = SentWithdrawals(), StoredWithdrawals()

    def add_sent(self, change: OrderedChange | Withdrawal) -> None:
        """Note a change of the file. Add all of these before any stored change."""
        if isinstance(change, Withdrawal):
            self._sent_withdrawals.add(change)
            return
        key, slot = _place_of(change)
        self._keys.add(key)
        if (place := key + slot) in self._sent:
            self._more_rows[place] += 1
        time = change.stamp.time if change.stamp.dated else _UNDATED
        self._sent[place] = max(time, self._sent.get(place, time))
        if isinstance(change, ClaimChange):
            self._key_of[place] = key
        if isinstance(change, FactChange) and change.stamp.dated and change.extraction.doc:
            self._fact_of[place] = change
            self._stored_withdrawals.watch(change.extraction.doc)

    def concerns(self, key: bytes) -> bool:
        """Return whether a table's entry may hold a change that competes with a sent one."""
        if key.startswith(keys.WITHDRAWALS):
            return bool(self._fact_of)
        if self._sent_withdrawals and keys.is_claim(key):
            return True
        if keys.is_part(key, keys.DATED_OVERRIDE_PART):
            key = key[: key.index(0) + 1]  # The rest has the attribute in any spelling.
        return key in self._keys

    def add_entry(self, key: bytes, value: bytes) -> None:
        """Note the changes in a table's entry, for whose key `concerns` is true."""
        if key.startswith(keys.WITHDRAWALS):
            self._stored_withdrawals.add(decode_withdrawal(value))
            return
        for change in _changes_in(key, value):
            self.add_stored(change, key if key.startswith(keys.CLAIMS) else None)

    def add_stored(self, change: OrderedChange | Withdrawal, key: bytes | None = None) -> None:
        """Note a change that the service already has.

        A stored retraction has lost its text, so its key must be given.
        """
        if isinstance(change, Withdrawal):
            self._stored_withdrawals.add(stored_form(change))
            return
        if isinstance(change, FactChange):
            self._sent_withdrawals.compare(change)
        own_key, slot = _place_of(change)
        key = key or own_key
        if change.stamp.dated and key in self._keys:
            place, time = key + slot, change.stamp.time
            # Most stored records are no newer than the file, and need no memory.
            if slot or time > self._sent.get(place, NEVER):
                self._stored[place] = max(time, self._stored.get(place, time))
            if isinstance(change, ClaimChange):
                self._newest_of_key[key] = max(time, self._newest_of_key.get(key, time))

    def count(self) -> int:
        """Return how many of the file's changes are older than what is stored."""
        older = (
            place for place, time in self._sent.items() if time < self._newest_stored_time(place)
        )
        rows = sum(1 + self._more_rows[place] for place in older)
        return rows + self._sent_withdrawals.count_older()

    def _newest_stored_time(self, place: bytes) -> int:
        """Return the time of the newest stored change that competes for this key and slot."""
        time = self._stored.get(place, NEVER)
        if (key := self._key_of.get(place)) is None:
            return time
        if fact := self._fact_of.get(place):
            time = max(time, self._stored_withdrawals.newest_about(fact))
        if place == key + _ALL:
            return self._newest_of_key.get(key, NEVER)
        return max(time, self._stored.get(key + _ALL, NEVER))


def _place_of(change: OrderedChange) -> tuple[bytes, bytes]:
    """Return the table key and the slot for which a change competes."""
    if isinstance(change, RecordChange):
        return keys.location(change.source, change.record_id), b""
    if isinstance(change, OverrideChange):
        return keys.named(keys.PARTS, change.cluster_id), encode(change.attribute_key)
    return claim_key(change), encode(claim_slot(change))


def _changes_in(key: bytes, value: bytes) -> Iterable[OrderedChange]:
    """Return the changes that a table's entry stores."""
    if key.startswith(keys.LOCATIONS):
        record = decode_record(value)
        is_erased = record.membership and record.membership.is_erased  # No time would let it in.
        return [] if is_erased else filter(None, (record.change, record.runner_up))
    if key.startswith(keys.CLAIMS):
        return (change for contenders in decode_claim(value).values() for change in contenders)
    return [part] if isinstance(part := decode_part(value), OverrideChange) else []
