"""Warns when one source deletes far more records than it usually does. A delete is never held."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from stream_fusion.fusion.changes import RecordChange, Truncation
from stream_fusion.worker.instruments import Instruments
from stream_fusion.worker.quality import BoundedLabels

log = logging.getLogger(__name__)

_WINDOW_SECONDS = 600
_WINDOWS_KEPT = 144  # A day.
_LEAST_DELETES = 100
_UNUSUAL_FACTOR = 4  # Times the most deletes in any earlier window.
_ALARM_SECONDS = 3600
_ADVICE = "Deletes are never held. If this was a mistake, send those records again."


class MassDeletes:
    """Counts each source's deletes in windows of time, in the input that this worker reads."""

    def __init__(self, new: Instruments) -> None:
        self._deletes = new.counter("deletes", "Deletes of records in the input.", "source")
        self._alarms = new.gauge(
            "mass_deletes",
            "1 for an hour after a source truncated a table or deleted unusually many records.",
            "source",
        )
        self._label = BoundedLabels(())
        self._windows: dict[str, Counter[int]] = defaultdict(Counter)
        self._raised_at: dict[str, float] = {}

    def add(self, changes: Iterable[object], now: float) -> None:
        """Count the deletes among these changes. `now` is a monotonic time in seconds."""
        counts: dict[str, int] = {}
        for change in changes:
            if type(change) is RecordChange:
                # A row whose primary key changes is deleted, but goes on under its next id.
                is_delete = not change.values and change.is_empty and not change.next_id
                counts[change.source] = counts.get(change.source, 0) + is_delete
            elif type(change) is Truncation:
                self._raise(self._label(change.source or "(none)"), now, "truncated a table")
        for source, count in counts.items():
            self._count(self._label(source or "(none)"), count, now)

    def expire(self, now: float) -> None:
        """End the alarms that have lasted their time."""
        for source, raised_at in list(self._raised_at.items()):
            if now - raised_at > _ALARM_SECONDS:
                del self._raised_at[source]
                self._alarms.labels(source).set(0)

    def _count(self, source: str, count: int, now: float) -> None:
        self._deletes.labels(source).inc(count)
        self._alarms.labels(source).set(source in self._raised_at)
        if not count:
            return
        windows, latest = self._windows[source], int(now // _WINDOW_SECONDS)
        windows[latest] += count
        for number in [number for number in windows if number < latest - _WINDOWS_KEPT]:
            del windows[number]
        # The last two windows count together, since a burst may begin at the end of one.
        recent = windows[latest] + windows[latest - 1]
        usual = max((n for number, n in windows.items() if number < latest - 1), default=0)
        if recent >= max(_LEAST_DELETES, _UNUSUAL_FACTOR * usual):
            minutes = 2 * _WINDOW_SECONDS // 60
            self._raise(source, now, f"deleted {recent:,} records within {minutes} minutes")

    def _raise(self, source: str, now: float, what: str) -> None:
        if source not in self._raised_at:
            self._raised_at[source] = now
            self._alarms.labels(source).set(1)
            log.warning("The source %r has %s. %s", source, what, _ADVICE)
