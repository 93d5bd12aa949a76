"""Taking what was said of an erased entity out of one partition's facts."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from stream_fusion.engine import keys
from stream_fusion.engine.fact_buffer import FactBuffer, not_erased
from stream_fusion.engine.fact_subject import Subject
from stream_fusion.engine.forwards import FactErasure
from stream_fusion.engine.order import is_later
from stream_fusion.engine.store import Overlay, Step, Store
from stream_fusion.fusion.changes import Stamp
from stream_fusion.json_codec import encode


def erase_facts(stored: Store, erasures: Sequence[FactErasure], step: Step) -> None:
    """It withdraws the accepted ones at once. The next rerun decides what is left."""
    store, names = Overlay(stored, step.writes), set[str]()
    for erasure in erasures:
        held = store.get(key := keys.named(keys.ERASED, erasure.cluster_id))
        if not held or is_later(erasure.stamp, msgspec.json.decode(held, type=Stamp)):
            step.writes[key] = encode(erasure.stamp)
            names.add(erasure.cluster_id)
    if not names:
        return
    # Erasures are rare, so a scan serves in the place of an index of second steps.
    mentions = re.compile(b"|".join(re.escape(encode(name)) for name in names)).search
    roots = {keys.name_in(key) for key, value in store.scan(keys.CLAIMS) if mentions(value)}
    for root in sorted(roots):
        subject = Subject.of(root, store.scan(keys.named(keys.CLAIMS, root)))
        said = [c for claim in subject.claims.values() for own in claim.values() for c in own]
        if not subject.keep(list(not_erased(store, said, Step())), step):
            continue
        progress, accepted = FactBuffer(store).progress(), subject.accepted
        left = {name: own for name, own in subject.decisions.items() if name not in names}
        subject.decide({} if root in names else left, step)
        accepted = progress.accepted - accepted + subject.accepted
        progress = replace(progress, revision=progress.revision + 1, accepted=accepted)
        step.writes[keys.FACT_PROGRESS] = encode(progress)
        step.writes[keys.named(keys.UNCOUNTED, root)] = b"1"


def has_had_an_erasure(store: Store) -> bool:
    return any(store.scan(keys.ERASED))
