"""Finds out what a hold would set aside, before it is made."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from stream_fusion.client.stored_state import stored_state
from stream_fusion.client.topic_io import has_had_a_worker, sent_names
from stream_fusion.core.config import Config
from stream_fusion.core.names import KnownNames
from stream_fusion.core.progress import counted
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.parts import records_among
from stream_fusion.fusion.batching import batch_of, column_names
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.config_notes import listed
from stream_fusion.fusion.unknown_attributes import close_name
from stream_fusion.records.holds import Hold, apply_holds
from stream_fusion.settings.models import BrokerSettings

_ENTITIES_AT_ONCE = 500


@dataclass
class HoldPreview:
    """Counts the stored changes that a hold covers, and collects the names that it could mean."""

    hold: Hold
    sources: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)  # Those of the hold's source.
    changes: int = 0
    without_earlier: int = 0  # The changes that have no earlier value to return to.

    @property
    def has_source(self) -> bool:
        return any(map(self.hold.has_source, self.sources))

    @property
    def unknown_attributes(self) -> list[str]:
        known = KnownNames(self.attributes)
        return [name for name in self.hold.attributes if not known.knows(name)]

    def unknown_name(self) -> str | None:
        """Return sentences on a source or attribute of the hold that no record has, or None."""

        def problem(cause: str, name: str, known: Collection[str]) -> str:
            close = close_name(name, known)
            hint = f"Did you mean {close!r}?" if close else f"The known ones are {listed(known)}."
            return f"{cause} {name!r}. {hint}"

        source = self.hold.source
        if not self.has_source:
            return problem("No record has the source", source, self.sources)
        for name in self.unknown_attributes:
            return problem(f"No record of {source!r} has the attribute", name, self.attributes)
        return None

    def add(self, entities: Iterable[tuple[str, list[RecordChange]]]) -> None:
        """Count in these entities' records."""
        of_source = {}
        for name, records in entities:
            self.sources.update(record.source for record in records)
            if own := [record for record in records if self.hold.has_source(record.source)]:
                of_source[name] = own
                self.attributes |= column_names(own)
        held = apply_holds(batch_of(of_source), [self.hold])[1] if of_source else []
        self.changes += len(held)
        self.without_earlier += sum(change.earlier is None for change in held)


def preview_hold(settings: BrokerSettings, config: Config, hold: Hold) -> HoldPreview:
    """Check a hold against the stored records, and against unread input for names they lack.

    It does not wait for the workers, since a bad load may be what keeps them busy.
    """
    preview = HoldPreview(hold)
    if has_had_a_worker(settings):
        with stored_state(settings, config, None, keys.PARTS) as state:
            stored = counted(state.parts(), "Counting the changes")
            entities = ((name, records_among(parts)) for name, parts in stored)
            while some := list(islice(entities, _ENTITIES_AT_ONCE)):
                preview.add(some)
    unread = sent_names(settings)
    while (not preview.has_source or preview.unknown_attributes) and (sent := next(unread, None)):
        preview.sources.add(sent[0])
        if hold.has_source(sent[0]):
            preview.attributes.add(sent[1])
    preview.sources.discard("")
    return preview
