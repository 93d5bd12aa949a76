"""Track problems with a topic's input that may make results wrong, though each message is usable.

No dead letter can report these, so the worker shows them in one gauge, which has an alert.
docs/reference/alerts.md gives the remedy for each.
"""

from time import monotonic
from typing import Literal

Problem = Literal[
    "array_lost",
    "default_for_null",
    "encrypted_fields",
    "field_missing",
    "ignore_misses",
    "interval_in_days",
    "key_is_not_record_id",
    "start_missing",
    "time_ahead",
    "truncate_skipped",
]

# A problem that was seen only once must still be showing when somebody comes to look.
SHOWN_SECONDS = 24 * 3600


class InputProblems:
    """Remembers when each problem was last seen on each topic."""

    def __init__(self) -> None:
        self._last_seen: dict[tuple[str, Problem], float] = {}

    def note(self, topic: str, problem: Problem) -> bool:
        """Record that the topic has the problem, and return whether this is the first time."""
        is_new = (topic, problem) not in self._last_seen
        self._last_seen[topic, problem] = monotonic()
        return is_new

    def withdraw(self, topic: str, problem: Problem) -> None:
        """Forget a problem that later messages have ruled out."""
        self._last_seen.pop((topic, problem), None)

    def current(self) -> set[tuple[str, Problem]]:
        """Return the topics and problems that were seen within the last `SHOWN_SECONDS`."""
        oldest = monotonic() - SHOWN_SECONDS
        return {found for found, seen_at in self._last_seen.items() if seen_at > oldest}
