"""Brings back the facts and overrides that were read before the reopening that admits them.

They come on other topics than the record or the lift that reopens an erased id, so they can
overtake it by any amount. They cannot be stored meanwhile, as they may hold erased values. So the
id's partition keeps only their places in the log, which is the claim check pattern. When the id
reopens, those that were sent after that time are read from Kafka again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts.erased_ids import decode_erased, keeps_out
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import FactErasure, KeptOut, Reread
from stream_fusion.engine.state.order import log_time
from stream_fusion.engine.state.store import Overlay, Step, Store
from stream_fusion.fusion.changes import Stamp

# The input topics keep a message for seven days, so it cannot be overtaken by more than that.
_KEPT_MICROSECONDS = 7 * 24 * 3600 * 10**6
_ITEMS_PER_REQUEST = 1000

_decode_stamp = msgspec.json.Decoder(Stamp).decode


def track_kept_out(
    stored: Store, kept_out: Sequence[KeptOut], erasures: Sequence[FactErasure], step: Step
) -> None:
    """Store the places of what was kept out, and ask for what the ids admit by now.

    Call this once the step has the ids' new states.
    """
    newest: dict[str, int] = {erasure.cluster_id: 0 for erasure in erasures}
    for change in kept_out:
        name, time, stamp = change.cluster_id, log_time(change.stamp), encode(change.stamp)
        step.writes[_key_at(name, time) + stamp] = stamp
        newest[name] = max(newest.get(name, 0), time)
    store = Overlay(stored, step.writes)
    for name, time in newest.items():
        _forget_before(store, name, time - _KEPT_MICROSECONDS, step)
        step.forwards += _rereads(name, _take_admitted(store, name, step))


def _forget_before(store: Store, name: str, time: int, step: Step) -> None:
    """Delete the id's stored places from before this log time."""
    stored = (key for key, _ in store.scan(keys.named(keys.KEPT_OUT, name)))
    step.writes |= dict.fromkeys(takewhile(_key_at(name, time).__gt__, stored))


def _take_admitted(store: Store, name: str, step: Step) -> list[Stamp]:
    """Delete and return the stored places of the changes that the id no longer keeps out."""
    state = store.get(keys.named(keys.ERASED, name))
    if not state or (erasure := decode_erased(state)).reopened_at is None:
        return []
    entries = store.scan(keys.named(keys.KEPT_OUT, name), _key_at(name, erasure.reopened_at))
    stamps = {key: _decode_stamp(value) for key, value in entries}
    step.writes |= dict.fromkeys(stamps)
    return [stamp for stamp in stamps.values() if not keeps_out(erasure, stamp)]


def _rereads(name: str, stamps: Iterable[Stamp]) -> Iterator[Reread]:
    """Yield the requests to read these places again, each for one partition and in log order."""
    by_log: dict[tuple[str, int, int], list[tuple[int, int]]] = defaultdict(list)
    for stamp in stamps:
        by_log[stamp.topic, stamp.topic_id, stamp.partition].append((stamp.offset, stamp.place))
    for log, items in by_log.items():
        items.sort()
        for start in range(0, len(items), _ITEMS_PER_REQUEST):
            yield Reread(name, *log, tuple(items[start : start + _ITEMS_PER_REQUEST]))


def _key_at(name: str, time: int) -> bytes:
    """Return the prefix of the id's entries of this log time. Prefixes sort as their times do."""
    return b"%b%016x" % (keys.named(keys.KEPT_OUT, name), max(time, 0))
