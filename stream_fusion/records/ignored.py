"""Leaves out the attributes and sources that the config ignores."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from stream_fusion.core.config import Config
from stream_fusion.core.names import name_key
from stream_fusion.records.batch import NO_CLAIM, Batch, Column


class IgnoredClaims(Struct, frozen=True, omit_defaults=True):
    """Lists the ignored attributes and sources by their names' keys, to match any spelling."""

    attributes: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    source_attributes: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, config: Config) -> "IgnoredClaims":
        """Collect the `ignore` settings of a config's attributes and sources."""
        by_source = [(name_key(name), source.ignore) for name, source in config.sources.items()]
        return cls(
            frozenset(name_key(name) for name, given in config.attributes.items() if given.ignore),
            frozenset(source for source, ignore in by_source if ignore is True),
            frozenset(
                (source, name_key(attribute))
                for source, ignore in by_source
                if not isinstance(ignore, bool)
                for attribute in ignore
            ),
        )

    def has_attribute(self, attribute: str) -> bool:
        return name_key(attribute) in self.attributes

    def has_source(self, source: str | None) -> bool:
        return name_key(source or "") in self.sources

    def has_claim(self, source: str | None, attribute: str) -> bool:
        """Return whether the values that this source gives for this attribute are ignored."""
        claim = name_key(source or ""), name_key(attribute)
        return (
            claim[1] in self.attributes
            or claim[0] in self.sources
            or claim in self.source_attributes
        )

    def has_claim_of_any_source(self, attribute: str) -> bool:
        """Return whether there is a source whose values for this attribute are ignored."""
        listed = {name for _, name in self.source_attributes}
        return bool(self.sources) or name_key(attribute) in listed | self.attributes

    def has_some_claims_of(self, source: str) -> bool:
        """Return whether the source has a list of ignored attributes."""
        return any(listed == name_key(source) for listed, _ in self.source_attributes)


def without_ignored(batch: Batch, config: Config) -> Batch:
    """Return the batch without the attributes and sources that the config ignores.

    A cluster that has only ignored records is left out too.
    """
    if (ignored := IgnoredClaims.of(config)) == IgnoredClaims():
        return batch
    columns = {
        name: column for name, column in batch.columns.items() if not ignored.has_attribute(name)
    }
    is_kept, value_times = np.ones(len(batch.record_ids), bool), dict(batch.value_times)
    for code, source in enumerate(batch.sources.values if config.sources else ()):
        if ignored.has_source(source):
            is_kept &= batch.sources.codes != code
        elif ignored.has_some_claims_of(source):
            for name in [name for name in columns if ignored.has_claim(source, name)]:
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
