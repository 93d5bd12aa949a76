"""Leaves out the attributes and sources that the config ignores."""

from dataclasses import replace

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.records.batch import NO_CLAIM, Batch, Column


def without_ignored(batch: Batch, config: Config) -> Batch:
    """Return the batch without the attributes and sources that the config ignores.

    A cluster that has only ignored records is left out too.
    """
    columns = {
        name: column for name, column in batch.columns.items() if not config.attribute(name).ignore
    }
    is_kept, value_times = np.ones(len(batch.record_ids), bool), dict(batch.value_times)
    for code, source in enumerate(batch.sources.values if config.sources else ()):
        if (settings := config.source(source)).ignore is True:
            is_kept &= batch.sources.codes != code
        elif settings.ignore:
            for name in filter(settings.ignores, list(columns)):
                codes = np.where(batch.sources.codes == code, NO_CLAIM, columns[name].codes)
                if name in value_times:  # No hold may bring back what the source gave earlier.
                    value_times[name] = value_times[name].copy()
                    value_times[name]["earlier"][batch.sources.codes == code] = 0
                columns[name] = Column(codes, columns[name].values)
    batch = replace(batch, columns=columns, value_times=value_times)
    if is_kept.all():
        return batch
    starts = np.append(0, np.cumsum(is_kept))[batch.starts]
    stay = np.flatnonzero(np.diff(starts)).tolist()
    names = [batch.cluster_ids[cluster] for cluster in stay]
    return batch.of_rows(np.flatnonzero(is_kept), names, np.unique(starts))
