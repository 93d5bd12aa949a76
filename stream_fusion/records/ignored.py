"""Leaves out the attributes and sources that the config ignores."""

from dataclasses import replace

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.records.batch import NO_CLAIM, Batch, Column
from stream_fusion.records.names import KnownNames, name_key


def ignored_attributes(config: Config) -> KnownNames:
    """Return the names of the attributes that the config ignores."""
    return KnownNames(name for name, given in config.attributes.items() if given.ignore)


class IgnoredAttributes(KnownNames):
    """Knows the ignored attributes, and notes which occurred, as no later step sees them."""

    def __init__(self, config: Config) -> None:
        super().__init__(name for name, given in config.attributes.items() if given.ignore)
        self.met: set[str] = set()

    def knows(self, name: str) -> bool:
        """Return whether the attribute is ignored, and if so add it to `met`."""
        if is_known := super().knows(name):
            self.met.add(name_key(name))
        return is_known


def without_ignored(batch: Batch, config: Config) -> Batch:
    """Return the batch without the attributes and sources that the config ignores.

    A cluster that has only ignored records is left out too.
    """
    ignored = ignored_attributes(config)
    columns = {name: column for name, column in batch.columns.items() if not ignored.knows(name)}
    by_source = {name_key(name): given.ignore for name, given in config.sources.items()}
    is_kept = np.ones(len(batch.record_ids), bool)
    for code, source in enumerate(batch.sources.values if by_source else ()):
        if (ignore := by_source.get(name_key(source), False)) is True:
            is_kept &= batch.sources.codes != code
        elif ignore:
            for name in filter(KnownNames(ignore).knows, list(columns)):
                codes = np.where(batch.sources.codes == code, NO_CLAIM, columns[name].codes)
                columns[name] = Column(codes, columns[name].values)
    batch = replace(batch, columns=columns)
    if is_kept.all():
        return batch
    starts = np.append(0, np.cumsum(is_kept))[batch.starts]
    stay = np.flatnonzero(np.diff(starts)).tolist()
    names = [batch.cluster_ids[cluster] for cluster in stay]
    return batch.of_rows(np.flatnonzero(is_kept), names, np.unique(starts))
