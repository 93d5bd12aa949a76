"""Metrics on how good fusion is, from a sample of the fused records that go out."""

import random
from collections import Counter
from collections.abc import Iterable

from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import Entity
from stream_fusion.fusion.wins import claims_and_wins
from stream_fusion.records.model import RecordModel
from stream_fusion.worker.instruments import Instruments

OTHER = "(other)"

_RECORDS_PER_ENTITY = 50
_MOST_LABELS = 100
_CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class BoundedLabels:
    """Limits the values of a metric's label. Names past the limit become "(other)"."""

    def __init__(self, known: Iterable[str]) -> None:
        self._names = set(sorted(known)[:_MOST_LABELS])

    def __call__(self, name: str) -> str:
        if len(self._names) < _MOST_LABELS:
            self._names.add(name)
        return name if name in self._names else OTHER


class Quality:
    """Counts confidences, conflicts and each source's wins in sampled entities."""

    def __init__(self, new: Instruments, model: RecordModel | None) -> None:
        self.use(model)
        self._attribute = BoundedLabels(model.attributes if model else ())
        self._source = BoundedLabels(self._known_sources)
        self._confidence = new.histogram(
            "cell_confidence", "Confidence of sampled cells.", _CONFIDENCES, "attribute"
        )
        self._cells = new.counter(
            "cells",
            "Sampled cells, by what decided them: model, vote, rule or override.",
            "attribute",
            "decided_by",
        )
        self._conflicts = new.counter(
            "conflicting_cells", "Sampled cells whose sources disagree in meaning.", "attribute"
        )
        self._claims = new.counter(
            "source_claims", "Values that a source gave for sampled cells.", "source"
        )
        self._wins = new.counter(
            "source_wins", "Sampled values of a source that agree with the fused value.", "source"
        )
        self._unseen = new.counter(
            "unseen_claims",
            "Sampled values whose source or attribute the model was not trained on. The kind "
            "is source or attribute. Zero without a model.",
            "kind",
        )
        for kind in "source", "attribute":
            self._unseen.labels(kind)

    def use(self, model: RecordModel | None) -> None:
        """Count from now on what this model has not seen."""
        self._model = model
        self._known_sources = frozenset(model.sources if model else ())

    def sample(self, fused: Iterable[tuple[Entity, FusedRecord]]) -> None:
        """Add these entities and their fused records to the metrics."""
        claims, wins = Counter[str](), Counter[str]()
        for entity, record in fused:
            for name, evidence in record.evidence.items():
                label = self._attribute(name)
                self._confidence.labels(label).observe(evidence.confidence)
                self._cells.labels(label, evidence.decided_by).inc()
                self._conflicts.labels(label).inc(evidence.alternatives_total > 0)
            self._count_claims(entity, record, claims, wins)
        for source, count in claims.items():
            label = self._source(source or "(none)")
            self._claims.labels(label).inc(count)
            self._wins.labels(label).inc(wins[source])
            if self._model and source and source not in self._known_sources:
                self._unseen.labels("source").inc(count)

    def _count_claims(
        self, entity: Entity, record: FusedRecord, claims: Counter[str], wins: Counter[str]
    ) -> None:
        """Count, by source, the claims of some of the entity's records and those that won."""
        some = random.sample(entity.records, min(len(entity.records), _RECORDS_PER_ENTITY))
        unseen = 0
        for member, _, name, has_won in claims_and_wins(some, record):
            claims[member.source] += 1
            wins[member.source] += has_won
            unseen += self._model is not None and name not in self._model.attributes
        self._unseen.labels("attribute").inc(unseen)
