"""A stream has no end at which to check the config's names, so its first records stand in."""

import logging
from collections.abc import Iterable
from time import monotonic

from stream_fusion.config import Config
from stream_fusion.engine.parts import records_among
from stream_fusion.fusion.config_notes import unmatched_names
from stream_fusion.records.model import RecordModel

log = logging.getLogger(__name__)

_FIRST_RECORDS_SECONDS = 5


class NamesSeen:
    """Says once which of the config's attributes and sources the first records did not have."""

    def __init__(self, config: Config, model: RecordModel | None) -> None:
        self._config = config
        self._attributes = set(model.attributes if model else ())
        self._sources = {*(model.sources if model else ()), *(own.source for own in config.topics)}
        # One that is at rest may have the names, unless the config lists its attributes.
        self._awaited = {own.topic for own in config.topics if not own.attributes}
        self._due: float | None = None
        self._is_done = False

    def add(self, changes: Iterable[object]) -> None:
        if not self._is_done and (records := records_among(changes)):
            self._due = self._due or monotonic() + _FIRST_RECORDS_SECONDS
            for values in (r.values for r in records if not r.values.keys() <= self._attributes):
                self._attributes.update(name for name in values if values[name] is not None)
            self._sources.update(record.source for record in records)
            self._awaited.difference_update(record.stamp.topic for record in records)

    def report(self) -> None:
        if self._due and monotonic() > self._due and not (self._is_done or self._awaited):
            self._is_done = True
            mapped = [name for own in self._config.topics for name in own.attributes]
            ignored = [name for name, own in self._config.attributes.items() if own.ignore]
            seen = [*self._attributes, *mapped, *ignored]  # The last are dropped unseen.
            for note in unmatched_names(self._config, seen, self._sources):
                log.warning("Of the records read since this start: %s Check its spelling.", note)
