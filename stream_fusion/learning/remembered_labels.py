"""Keeps a model's labels as hashes, and turns them back into truth to train its successor on.

A label is remembered as which of its cell's claims was right, so no value is stored. The hash of
that claim has only 16 bits: enough to pick it from the cell, and too few to identify it.
"""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import name_key
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.confidence import Calibration
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.model import LABEL, LabelHashes, RecordModel
from stream_fusion.records.training.labels import Truth, label
from stream_fusion.records.training.sampling import labelled_first, take
from stream_fusion.values.meaning import Value

MOST_LABELS = 30_000
_NO_RIGHT_CLAIM = 0
_NO_LABELS = np.zeros(0, LABEL)


def hash_labels(batch: Batch, truth: Truth, model: RecordModel, config: Config) -> LabelHashes:
    """Return the labels of the batch's cells as hashes, for as many clusters as fit the limit."""
    clusters = labelled_first(batch, truth)[0][:MOST_LABELS]
    if not len(clusters):
        return _NO_LABELS
    batch, reader = take(batch, clusters), ClaimReader(model.statistics.domains, config)
    found = []
    for name, known in label(batch, truth, reader, model.statistics).items():
        cells, codes = known.cells, batch.columns[name].codes
        merit = np.zeros(len(codes), np.intp)  # The truth's own spelling is the best.
        merit[cells.rows] = known.is_right[cells.claims.of] * (
            1 + known.is_exact[cells.spellings.of]
        )
        for cluster in np.flatnonzero(known.is_known).tolist():
            cluster_id, (start, end) = batch.cluster_ids[cluster], batch.starts[cluster:][:2]
            claims = _claim_hashes(batch, name, cluster_id, range(start, end))
            best = start + int(merit[start:end].argmax())
            right = _short(claims[best]) if merit[best] else _NO_RIGHT_CLAIM
            seen = 0
            for claim in claims.values():
                seen |= _bits(claim)
            found.append((cluster, (_hash(cluster_id), _attribute_hash(name), right, seen)))
    return np.array([entry for _, entry in sorted(found)[:MOST_LABELS]], LABEL)


class RememberedLabels:
    """The labels that a model has learnt from. It contains the ids of their clusters."""

    def __init__(self, model: RecordModel | None) -> None:
        self.hashes = _NO_LABELS if model is None or model.labels is None else model.labels
        # A model from an earlier release lists no labels, but they have moved its calibration.
        self.are_lost = model is not None and model.labels is None and _is_calibrated(model)
        self._by_cluster: dict[int, dict[int, tuple[int, int]]] = {}
        for cluster, attribute, right, seen in self.hashes.tolist():
            self._by_cluster.setdefault(cluster, {})[attribute] = right, seen

    def __contains__(self, cluster_id: object) -> bool:
        return bool(self._by_cluster) and _hash(str(cluster_id)) in self._by_cluster

    def truth_in(self, batch: Batch) -> Truth:
        """Return the true values of the batch's labelled cells that have not changed since."""
        names = {_attribute_hash(name): name for name in batch.columns}
        truth: Truth = {}
        for cluster_id, ends in zip(batch.cluster_ids, pairwise(batch.starts), strict=True):
            for attribute, known in self._by_cluster.get(_hash(cluster_id), {}).items():
                if name := names.get(attribute):
                    value = _true_value(batch, name, cluster_id, range(*ends), *known)
                    if value is not None:
                        truth.setdefault(cluster_id, {})[name] = value
        return truth


def _true_value(
    batch: Batch, name: str, cluster_id: str, rows: range, right: int, seen: int
) -> Value | None:
    """Return the claim that was right, or None if it is gone or a source has changed its value."""
    column, claims = batch.columns[name], _claim_hashes(batch, name, cluster_id, rows)
    new = [row for row, claim in claims.items() if _bits(claim) & ~seen]
    if right == _NO_RIGHT_CLAIM:
        # Such cells keep the confidence honest. Another cluster's claim stands in for the truth.
        return None if new or not claims else next(_other_values(batch, name, rows), None)
    if batch.times_of(name)["is_change"][new].any():
        return None
    return next(
        (column.values[column.codes[row]] for row in claims if _short(claims[row]) == right), None
    )


def _other_values(batch: Batch, name: str, rows: range) -> Iterator[Value]:
    """Yield the claims of the following clusters that are not among those of these rows."""
    column = batch.columns[name]
    own = {NO_CLAIM, *column.codes[rows].tolist()}
    codes = (column.codes[row] for row in range(rows.stop - len(column.codes), rows.start))
    return (column.values[code] for code in codes if code not in own)


def _claim_hashes(batch: Batch, name: str, cluster_id: str, rows: range) -> dict[int, int]:
    """Return the hash of each row's claim. The same value has another hash in another cluster."""
    column = batch.columns[name]
    return {
        row: _hash(f"{cluster_id}\0{as_text(column.values[column.codes[row]])}")
        for row in rows
        if column.codes[row] != NO_CLAIM
    }


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


def _attribute_hash(name: str) -> int:
    return _hash(name_key(name)) >> 32


def _short(claim: int) -> int:
    return claim >> 48 or 1


def _bits(claim: int) -> int:
    """Return the three bits that a claim sets in its cell's Bloom filter."""
    return 1 << (claim & 63) | 1 << (claim >> 6 & 63) | 1 << (claim >> 12 & 63)


def _is_calibrated(model: RecordModel) -> bool:
    usual = tuple(Calibration().coverage)
    return any(tuple(each.calibration.coverage) != usual for each in model.by_attribute.values())
