"""The second table: one partition's entities and facts."""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
from msgspec.structs import replace

from stream_fusion.engine import keys
from stream_fusion.engine.entities import Entities
from stream_fusion.engine.fact_buffer import FactBuffer
from stream_fusion.engine.forwards import Change, EntityChange
from stream_fusion.engine.store import STATE_FORMAT, Step, Store
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.changes import ClaimChange
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.json_codec import encode

_CHUNK = 500  # Entities fused again per step.


class Refusion(msgspec.Struct, frozen=True):
    """Every entity below `cursor` has been fused with `model`; all of them, if it is None."""

    model: str
    cursor: bytes | None
    emit_all: bool = False  # Even what has not changed, for a fused topic that was made anew.


class EntityPartition:
    def __init__(self, store: Store, fuser: Fuser, schema: Schema) -> None:
        self._store = store
        self._model = f"{fuser.id}/{STATE_FORMAT}"  # A new format may bring other results too.
        self.entities = Entities(store, fuser, schema)
        self.facts = FactBuffer(store)

    def apply(self, changes: Iterable[Change]) -> Step:
        claims: list[ClaimChange] = []
        others: list[EntityChange] = []
        for change in changes:
            if isinstance(change, ClaimChange):
                claims.append(change)
            else:
                others.append(change)
        step = Step()
        self.facts.apply(claims, step)
        self.entities.apply(others, step)
        return step

    def take_over(self, unconfirmed: Iterable[str], *, emit_all: bool = False) -> Step:
        """The first step of a new owner: note its model, and emit what may not have gone out."""
        step = Step()
        refusion = self._refusion()
        if refusion is None:
            step.writes[keys.REFUSION] = encode(Refusion(self._model, None))
        elif emit_all or refusion.model != self._model:
            emit_all |= refusion.emit_all and refusion.cursor is not None
            step.writes[keys.REFUSION] = encode(Refusion(self._model, b"", emit_all))
        self.entities.fuse_again(unconfirmed, step, force=True)
        return step

    def has_stale_entities(self) -> bool:
        refusion = self._refusion()
        return refusion is not None and refusion.cursor is not None

    def fuse_again(self) -> Iterator[Step]:
        """The steps that bring the stored entities to this model, from where the last owner was."""
        while (refusion := self._refusion()) and refusion.cursor is not None:
            entries = islice(self._store.scan(keys.HEADS, refusion.cursor), _CHUNK + 1)
            heads = [key for key, _ in entries]
            cursor = heads.pop() if len(heads) > _CHUNK else None
            step = Step({keys.REFUSION: encode(replace(refusion, cursor=cursor))})
            self.entities.fuse_again(map(keys.name_in, heads), step, force=refusion.emit_all)
            yield step

    def _refusion(self) -> Refusion | None:
        stored = self._store.get(keys.REFUSION)
        return msgspec.json.decode(stored, type=Refusion) if stored else None
