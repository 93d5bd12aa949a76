"""Trains a record model on what is left when the sources' bad periods are set aside."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.fusion.batching import split
from stream_fusion.learning.automatic_holds import revised_holds
from stream_fusion.learning.change_sample import ChangeSample
from stream_fusion.learning.detection import series_checks
from stream_fusion.learning.observations import observe
from stream_fusion.learning.remembered_labels import hash_labels
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.holds import Hold, apply_holds, merged_holds
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.model import RecordModel
from stream_fusion.records.training import trainer
from stream_fusion.records.training.labels import Truth
from stream_fusion.records.training.profiling import learn_kinds
from stream_fusion.records.training.sampling import TRAINING, shuffled, take

_RECENT_CHANGES = 2000
_ROWS_PER_PART = 20_000
_MOST_VERSIONS = 400_000  # A larger file is searched in a sample of its clusters.


def train(
    batch: Batch,
    truth: Truth,
    config: Config,
    progress: trainer.Progress | None = None,
    holds: Sequence[Hold] | None = None,
) -> tuple[RecordModel, trainer.TrainingReport]:
    """Train a model that has not learnt from held changes, and return it with a report.

    Without `holds`, it searches the batch for bad periods, and the model keeps the holds on those.
    """
    batch, found = without_ignored(batch, config), list[Hold]()
    if holds is None:
        if progress and len(batch.earlier_values) > 1:
            progress("Looking for broken sources")
        holds = found = find_holds(batch, truth, config)
    batch, _ = apply_holds(batch, holds)
    model, report = trainer.train(batch, truth, config, progress)
    labels = hash_labels(batch, truth, model, config)
    return replace(model, holds=merged_holds(found), labels=labels), report


def find_holds(batch: Batch, truth: Truth, config: Config) -> list[Hold]:
    """Return a hold for each period in which one of the batch's sources looks broken."""
    batch = _with_stated_changes(batch)
    if not batch.cluster_ids:
        return []
    reader = ClaimReader(learn_kinds(batch, config), config)
    sample = ChangeSample(_RECENT_CHANGES)
    for part in split(batch, _ROWS_PER_PART):
        sample.update(np.zeros(0, np.intp), observe(part, reader, truth))
    counts = np.bincount(batch.sources.codes - NO_CLAIM, minlength=len(batch.sources.values) + 1)
    records = dict(zip(batch.sources.values, counts[1:].tolist(), strict=True))
    return revised_holds(dict(series_checks(sample.series, records)), [], config, is_live=False)


def _with_stated_changes(batch: Batch) -> Batch:
    """Return a sample of the clusters, with earlier values only where a row states its time.

    A file's row without a time lies in no period.
    """
    sizes = np.array([len(versions) for versions in batch.earlier_values])
    value_times, versions = {}, np.zeros(len(batch.record_ids), np.intp)
    for name, times in batch.value_times.items():
        value_times[name] = times = times.copy()
        times["earlier"] *= times["is_stated"]
        versions += sizes[times["earlier"]]
    if not versions.any():
        return take(batch, np.zeros(0, np.intp))
    order = shuffled(batch, TRAINING)
    total = np.cumsum(np.add.reduceat(versions, batch.starts[:-1])[order])
    chosen = np.sort(order[: total.searchsorted(_MOST_VERSIONS) + 1])
    return take(replace(batch, value_times=value_times), chosen)
