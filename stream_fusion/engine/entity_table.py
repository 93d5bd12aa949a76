"""The second table: entities and the facts about them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from stream_fusion.engine import keys
from stream_fusion.engine.entities import Entities
from stream_fusion.engine.fact_buffer import FactBuffer
from stream_fusion.engine.fact_erasure import erase_facts
from stream_fusion.engine.following import hear
from stream_fusion.engine.forwards import EntityChange, FactErasure, WatchReport
from stream_fusion.engine.golden import Golden
from stream_fusion.engine.store import STATE_FORMAT, Batch, Step, Store
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import ClaimChange, RecordChange
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.json_codec import encode

_CHUNK = 200  # Entities fused again per step.


class Refusion(msgspec.Struct, frozen=True):
    """Every entity below `cursor` has been fused with `model`; all of them, if it is None."""

    model: str
    cursor: bytes | None
    emit_all: bool = False  # Even what has not changed, for a fused topic that was made anew.


class EntityTable:
    def __init__(self, fuser: Fuser, schema: Schema, golden: Golden | None = None) -> None:
        self._model = f"{fuser.id}/{STATE_FORMAT}"  # A new format may bring other results too.
        self._model += f"/{golden.id}" if golden else ""
        self._entities = Entities(fuser, schema, golden)

    def apply(self, batches: Sequence[Batch]) -> list[Step]:
        work: list[tuple[Store, list[EntityChange], Step]] = []
        for store, changes in batches:
            claims: list[ClaimChange] = []
            others: list[EntityChange] = []
            reports: list[WatchReport] = []
            erasures: list[FactErasure] = []
            for change in changes:
                if type(change) is RecordChange or isinstance(change, EntityChange):
                    others.append(change)
                elif isinstance(change, ClaimChange):
                    claims.append(change)
                elif isinstance(change, WatchReport):
                    reports.append(change)
                elif isinstance(change, FactErasure):
                    erasures.append(change)
            work.append((store, others, step := Step()))
            others += hear(store, step, reports)
            FactBuffer(store).apply(claims, step)
            erase_facts(store, erasures, step)
        self._entities.apply(work)
        return [step for _, _, step in work]

    def take_over(self, store: Store, unpublished: Iterable[str], emit_all: bool = False) -> Step:
        """The first step of a new owner: note its model, and emit what may not have gone out."""
        step = Step()
        refusion = _refusion(store)
        if refusion is None:
            step.writes[keys.REFUSION] = encode(Refusion(self._model, None))
        elif emit_all or refusion.model != self._model:
            emit_all |= refusion.emit_all and refusion.cursor is not None
            step.writes[keys.REFUSION] = encode(Refusion(self._model, b"", emit_all))
        self._entities.fuse_again(store, unpublished, step, force=True)
        return step

    def fuse_again(self, store: Store) -> Iterator[Step]:
        """The steps that bring the stored entities to this model, from where the last owner was."""
        while (refusion := _refusion(store)) and refusion.cursor is not None:
            entries = islice(store.scan(keys.VERSIONS, refusion.cursor), _CHUNK + 1)
            found = [key for key, _ in entries]
            cursor = found.pop() if len(found) > _CHUNK else None
            step = Step({keys.REFUSION: encode(replace(refusion, cursor=cursor))})
            names = map(keys.name_in, found)
            self._entities.fuse_again(store, names, step, force=refusion.emit_all)
            yield step


def has_stale_entities(store: Store) -> bool:
    refusion = _refusion(store)
    return refusion is not None and refusion.cursor is not None


def _refusion(store: Store) -> Refusion | None:
    stored = store.get(keys.REFUSION)
    return msgspec.json.decode(stored, type=Refusion) if stored else None
