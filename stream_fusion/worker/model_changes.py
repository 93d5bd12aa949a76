"""Reports the service's holds and changes of model, in the log and as metrics."""

import logging
from collections import Counter
from typing import get_args

from stream_fusion.formats.files.hold_files import describe_hold, hold_row
from stream_fusion.learning.service_models import Publication, Rollback, ServiceModels
from stream_fusion.records.holds import Hold, HoldState
from stream_fusion.worker.instruments import Instruments

log = logging.getLogger(__name__)

_HOLD_LABELS = "id", "source", "attributes", "from", "until", "state", "reason"
_MOST_HOLDS = 100  # Only the latest have a series of their own.
_LABEL_LENGTH = 300
_HOLD_LINES: dict[HoldState, tuple[int, str]] = {
    "open": (logging.WARNING, "The hold %s sets aside %s. %s"),
    "kept": (logging.INFO, "The hold %s is kept, and sets aside %s. %s"),
    "alert": (logging.WARNING, "The hold %s only alerts, as a rule lets its source win: %s. %s"),
    "released": (logging.INFO, "The hold %s is released: %s. %s"),
}


class ModelChanges:
    """Compares each state of the models topic with the one before."""

    def __init__(self, new: Instruments) -> None:
        self._counts = new.gauge(
            "holds", "The number of holds in each state: open, kept, alert or released.", "state"
        )
        self._changes = new.gauge(
            "hold_changes",
            "The approximate number of changes that a hold covers. For a person's hold, it "
            "counts the changes that were stored when the hold was created.",
            *_HOLD_LABELS,
        )
        self._changed_at = new.gauge(
            "model_change_time_seconds",
            "When the model of this kind was last changed, and when one was last proposed, in "
            "seconds since 1970.",
            *("kind", "id", "action", "reason"),
        )
        self._holds: dict[str, Hold] | None = None
        self._events: set[tuple[str, int]] | None = None

    def note(self, service: ServiceModels) -> None:
        """Report what is new. At a worker's start, that is what is in effect."""
        self._note_holds(service.holds())
        self._note_models(service)

    def _note_holds(self, holds: tuple[Hold, ...]) -> None:
        current = {hold.id: hold for hold in holds}
        if current == self._holds:
            return
        known = self._holds
        if known is None:
            known = {hold.id: hold for hold in holds if hold.state == "released"}
        for hold in (hold for hold in holds if known.get(hold.id) != hold):
            level, line = _HOLD_LINES[hold.state]
            text = line % (hold.id, describe_hold(hold), hold.reason)
            log.log(level, "%s", _one_line(text))
        for name in known.keys() - current.keys():
            log.info("The hold %s is withdrawn.", name)
        self._holds, counts = current, Counter(hold.state for hold in holds)
        for state in get_args(HoldState):
            self._counts.labels(state).set(counts[state])
        self._changes.clear()
        active = sorted((h for h in holds if h.state != "released"), key=lambda h: h.start)
        for hold in active[-_MOST_HOLDS:]:
            row = hold_row(hold) | ({} if hold.attributes else {"attributes": "(all)"})
            labels = (str(row[name] or "(none)")[:_LABEL_LENGTH] for name in _HOLD_LABELS)
            self._changes.labels(*labels).set(hold.changes)

    def _note_models(self, service: ServiceModels) -> None:
        events = {(event.id, event.time) for event in service.history}
        if events == self._events:
            return
        latest = {(event.kind, _action(event) == "proposed"): event for event in service.history}
        for event in service.history if self._events is not None else latest.values():
            if (event.id, event.time) not in (self._events or ()):
                text = f"The {event.kind} model {event.id} was {_action(event)}. {_reason(event)}"
                log.info("%s", _one_line(text))
        self._events = events
        self._changed_at.clear()
        for event in latest.values():
            labels = event.kind, event.id, _action(event), _reason(event)[:_LABEL_LENGTH]
            self._changed_at.labels(*labels).set(event.time / 1e6)


def _action(event: Publication | Rollback) -> str:
    if isinstance(event, Rollback):
        return "withdrawn"
    return "proposed" if event.is_proposal else event.origin


def _reason(event: Publication | Rollback) -> str:
    if isinstance(event, Rollback):
        return f"It was rolled back. {event.reason}".strip()
    return event.reason or "No reason was given."


def _one_line(text: str) -> str:
    """Replace the characters with which a name or a reason could pass for another log line."""
    return "".join(char if char.isprintable() else " " for char in text).strip()
