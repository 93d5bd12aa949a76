"""Warns of names in the config that the records do not have.

A stream has no end at which to check, so the check runs a few seconds after the first records.
"""

import logging
from collections.abc import Collection, Iterable
from time import monotonic

from stream_fusion.core.config import Config
from stream_fusion.core.names import KnownNames
from stream_fusion.engine.state.parts import records_among
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.config_notes import unmatched_settings
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.fusion.unmatched_ignores import UnmatchedIgnore, unmatched_ignores
from stream_fusion.records.model import RecordModel

log = logging.getLogger(__name__)

_FIRST_RECORDS_SECONDS = 5
_MOST_NAMES = 20_000  # Pairs of a source and an attribute. Producers may make up any number.
_ONLY_IN_FILES = (
    "Records have %r, and it is published: `ignore` under [columns] and [files] applies only to "
    "files. To keep it out, set attributes.%s.ignore = true."
)


class NamesSeen:
    """Collects the sources and attributes that the worker meets, to check the config's names."""

    def __init__(self, config: Config, model: RecordModel | None) -> None:
        self._config, self._ignored = config, Ignored.of(config)
        of_files = (name for file in config.files.values() for name in file.ignore)
        self._ignored_in_files = KnownNames([*config.columns.ignore, *of_files])
        self._has_ignores = bool(self._ignored or self._ignored_in_files)
        self._attributes = {name for topic in config.topics for name in topic.attributes}
        self._sources = {topic.source for topic in config.topics}
        self.add_model(model)
        self._by_source: dict[str, set[str]] = {}
        self._room = _MOST_NAMES
        # A silent topic may have the names, unless the config lists its attributes.
        self._awaited = {topic.topic for topic in config.topics if not topic.attributes}
        self._due: float | None = None
        self._has_input = self._has_new_names = self._has_checked_settings = False
        self._reported: set[UnmatchedIgnore | str] = set()
        self.may_leak = False  # The records have an attribute that a setting seems meant to ignore.

    def add_model(self, model: RecordModel | None) -> None:
        """Note the names that a model was trained on."""
        self._attributes.update(model.attributes if model else ())
        self._sources.update(model.sources if model else ())

    def add(self, changes: Iterable[object]) -> None:
        """Note the names in changes that were read from the input."""
        if self._has_checked_settings and not self._has_ignores:
            return
        if records := records_among(changes):
            self._has_new_names |= not self._has_input
            self._has_input = True
            self._note(records)
        if not self._has_checked_settings:
            self._sources.update(record.source for record in records)
            for values in (r.values for r in records if not r.values.keys() <= self._attributes):
                self._attributes.update(name for name in values if values[name] is not None)
            self._awaited.difference_update(record.stamp.topic for record in records)

    def add_stored(self, records: Iterable[RecordChange]) -> None:
        """Note the names in fused entities. After a change of config, they may be all there is."""
        if self._has_ignores:
            self._note(records)

    def report(self, dropped: Collection[str]) -> None:
        """Log each name that matches nothing, once.

        `dropped` has the ignored attributes that intake has met, which no change shows.
        """
        if not self._due or monotonic() <= self._due:
            return
        if self._has_new_names:
            self._has_new_names = self.may_leak = False
            self._report_ignores(dropped)
            self._report_file_settings()
        if self._has_input and not (self._has_checked_settings or self._awaited):
            self._has_checked_settings = True
            for note in unmatched_settings(self._config, self._attributes, self._sources):
                log.warning("Of the records read since this start: %s Check its spelling.", note)

    def _note(self, records: Iterable[RecordChange]) -> None:
        """Add the records' attributes to those known for their source, while there is room."""
        for record in records:
            if self._room <= 0:
                break
            known = self._by_source.get(record.source)
            if known is None or not record.values.keys() <= known:
                self._room -= 1 + len(record.values.keys() - (known or ()))
                self._by_source.setdefault(record.source, set()).update(record.values)
                self._has_new_names = True
        self._due = self._due or monotonic() + _FIRST_RECORDS_SECONDS

    def _report_ignores(self, dropped: Collection[str]) -> None:
        """Warn of `ignore` settings that match nothing, and again when a close name appears."""
        # The model's names do not count, since producers may have renamed them after its training.
        mapped = {name for topic in self._config.topics for name in topic.attributes}
        attributes = mapped.union(dropped, *self._by_source.values())
        sources = {*self._by_source, *(topic.source for topic in self._config.topics)}
        by_source = {source: names for source, names in self._by_source.items() if names}
        for found in unmatched_ignores(self._config, attributes, sources, by_source):
            self.may_leak |= bool(found.close_names)
            # Stored entities have lost their ignored attributes, so absence there proves little.
            if (found.close_names or self._has_input) and found not in self._reported:
                self._reported.add(found)
                log.warning("Of the records seen since this start: %s", found)

    def _report_file_settings(self) -> None:
        """Warn of a column that is ignored in files but arrives on a topic."""
        names = self._ignored_in_files
        for source, attributes in self._by_source.items() if names else ():
            for name in filter(names.knows, attributes):
                if self._ignored.has_claim(source, name):
                    continue
                self.may_leak = True
                if name not in self._reported:
                    self._reported.add(name)
                    log.warning(_ONLY_IN_FILES, name, name)
