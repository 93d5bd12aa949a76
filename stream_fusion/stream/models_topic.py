"""Reads and writes the messages of `<name>.models`, for workers, commands and the server alike.

The topic has one partition and is compacted. A model's bytes lie in it in parts, so that it may be
larger than a message, and an event after the last part publishes it. Each event has a key of its
own and so stays, except that a hold keeps only its last revision by a person and by the service.
"""

import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from hashlib import sha256
from typing import NamedTuple

import msgspec

from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.store import STATE_FORMAT
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.messages.envelopes import check_format
from stream_fusion.formats.models.fact_model import (
    fact_model_bytes,
    fact_model_from_bytes,
)
from stream_fusion.formats.models.record_model import record_model_bytes, record_model_from_bytes
from stream_fusion.learning.service_models import (
    Event,
    FuserUse,
    HoldRevision,
    ModelKind,
    Origin,
    Publication,
    ServiceModels,
    TrainingData,
)
from stream_fusion.records.holds import Hold
from stream_fusion.records.model import RecordModel
from stream_fusion.stream.ports import Outgoing

log = logging.getLogger(__name__)

KEPT_MODELS = 10  # Of each kind, besides those in use. Older ones stay listed, without their bytes.
_PART_BYTES = 500_000  # It fits a topic with Kafka's default settings.
_PART = b"part/"
_decode_event = msgspec.json.Decoder(tuple[int, msgspec.Raw]).decode


class Models(NamedTuple):
    """What entities are fused with, besides the config."""

    records: RecordModel | None = None
    facts: FactModel | None = None
    holds: tuple[Hold, ...] = ()


class ModelsTopic:
    """The state of a service's models topic, as far as it has been read."""

    def __init__(self, topic: str) -> None:
        self.topic, self.state = topic, ServiceModels()
        self._parts: dict[bytes, bytes] = {}
        self._loaded: dict[ModelKind, tuple[str, RecordModel | FactModel]] = {}

    def add(self, entries: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """Apply the topic's next keys and values."""
        for key, value in entries:
            if not (key or b"").startswith(_PART):
                self._apply(value or b"")
            elif key and value:
                self._parts[key] = value
            else:
                self._parts.pop(key or b"", None)

    def models(self) -> Models:
        """Return the current models and all holds, or raise `FusionError` for a damaged model."""
        records, facts = self._current("record"), self._current("fact")
        assert isinstance(records, RecordModel | None) and isinstance(facts, FactModel | None)
        return Models(records, facts, self.state.holds())

    def models_or(self, given: Models) -> Models:
        """Return `models`, but the given model of a kind that the service has never had."""
        records, facts, holds = self.models()
        return Models(
            records if self.has_had("record") else given.records,
            facts if self.has_had("fact") else given.facts,
            holds,
        )

    def has_had(self, kind: ModelKind) -> bool:
        return any(self.state.publications(kind))

    def has_bytes(self, model: Publication) -> bool:
        return all(key in self._parts for key in _part_keys(model))

    def load(self, model: Publication) -> RecordModel | FactModel:
        """Decode a model of the history."""
        place = f"The {model.kind} model {model.id} in {self.topic}"
        if not self.has_bytes(model):
            raise FusionError(f"{place} is no longer kept. Publish its folder again.")
        content = b"".join(map(self._parts.__getitem__, _part_keys(model)))
        decode = record_model_from_bytes if model.kind == "record" else fact_model_from_bytes
        return decode(content, place)

    def is_last_given(self, model: RecordModel | FactModel) -> bool:
        """Return whether the service was last started with this model."""
        given = self.state.last_given(kind_of(model))
        return given is not None and given.id == model.id

    def messages_to_publish(
        self,
        model: RecordModel | FactModel,
        origin: Origin,
        time: int,
        reason: str,
        *,
        is_proposal: bool = False,
        replaces: str = "",
        trained_on: TrainingData | None = None,
        steward: str = "",
    ) -> list[Outgoing]:
        """Return the messages that publish a model. `Publication` explains the arguments.

        The holds that a record model has become the service's, and so outlast that model.
        """
        if isinstance(model, RecordModel):
            content = record_model_bytes(model)
        else:
            content = fact_model_bytes(model)
        parts = [content[at : at + _PART_BYTES] for at in range(0, len(content), _PART_BYTES)]
        kind, digest = kind_of(model), sha256(content).hexdigest()[:32]
        event = Publication(
            kind,
            model.id,
            digest,
            len(parts),
            time,
            origin,
            reason,
            is_proposal,
            replaces,
            trained_on,
            steward,
        )
        return [
            *(
                Outgoing(self.topic, *pair, 0)
                for pair in zip(parts, _part_keys(event), strict=True)
            ),
            *self.messages_for_holds(model),
            *self.messages([event]),
            *(Outgoing(self.topic, None, key, 0) for key in self._outdated_parts(event)),
        ]

    def messages_for_holds(self, model: RecordModel | FactModel) -> list[Outgoing]:
        """Return the messages that give the service those of a model's holds that it lacks."""
        known = {hold.id for hold in self.state.holds()}
        found = model.holds if isinstance(model, RecordModel) else ()
        return self.messages([HoldRevision(h, by_person=False) for h in found if h.id not in known])

    def emptied(self) -> "ModelsTopic":
        """Return a reader that starts anew, and need not decode the current models again."""
        empty = ModelsTopic(self.topic)
        empty._loaded = self._loaded
        return empty

    def snapshot(self) -> "ModelsTopic":
        """Return a copy that other threads may read while this one reads on."""
        copy = ModelsTopic(self.topic)
        copy.state, copy._parts = deepcopy(self.state), dict(self._parts)
        return copy

    def messages(self, events: Sequence[Event]) -> list[Outgoing]:
        """Return a message for each event."""
        return [Outgoing(self.topic, encode((STATE_FORMAT, e)), _key_of(e), 0) for e in events]

    def _apply(self, message: bytes) -> None:
        try:
            version, event = _decode_event(message)
            check_format(version, f"A message in {self.topic}")
            self.state.apply(msgspec.json.decode(event, type=Event))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            log.warning("%s has a message that is not the service's. It is skipped.", self.topic)

    def _current(self, kind: ModelKind) -> RecordModel | FactModel | None:
        if not (model := self.state.current(kind)):
            return None
        if kind not in self._loaded or self._loaded[kind][0] != model.digest:
            self._loaded[kind] = model.digest, self.load(model)
        return self._loaded[kind][1]

    def _outdated_parts(self, new: Publication) -> Iterator[bytes]:
        """Yield the keys of the models' bytes that are no longer kept once this one is added."""
        models = list(self.state.publications(new.kind))
        in_use = self.state.current(new.kind), self.state.previous(new.kind)
        kept = {model.digest for model in (new, *models[: KEPT_MODELS - 1], *in_use) if model}
        outdated = (
            key for model in models if model.digest not in kept for key in _part_keys(model)
        )
        return (key for key in dict.fromkeys(outdated) if key in self._parts)


def kind_of(model: RecordModel | FactModel) -> ModelKind:
    return "record" if isinstance(model, RecordModel) else "fact"


def _part_keys(model: Publication) -> list[bytes]:
    return [b"%b%b/%d" % (_PART, model.digest.encode(), number) for number in range(model.parts)]


def _key_of(event: Event) -> bytes:
    if isinstance(event, HoldRevision):
        return f"hold/{event.hold.id}/{'person' if event.by_person else 'service'}".encode()
    if isinstance(event, FuserUse):
        return f"fuser/{event.id}".encode()
    return f"event/{secrets.token_hex(12)}".encode()
