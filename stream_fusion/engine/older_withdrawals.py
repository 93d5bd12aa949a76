"""Compares the times of withdrawals and extractions, for the count in `older_changes.py`."""

from collections import defaultdict

from stream_fusion.engine.state.forwards import StoredWithdrawal
from stream_fusion.engine.state.withdrawals import Scope, digest, scope_of, scopes_covering
from stream_fusion.fusion.changes import FactChange, Withdrawal

NEVER = -(2**63)  # It is before any time.


class SentWithdrawals:
    """Counts a file's withdrawals that are older than all the stored extractions that they name."""

    def __init__(self) -> None:
        self._times: dict[str, dict[Scope, list[int]]] = defaultdict(dict)  # By document.
        self._oldest_named: dict[tuple[str, Scope], int] = {}

    def __bool__(self) -> bool:
        return bool(self._times)

    def add(self, withdrawal: Withdrawal) -> None:
        """Note a withdrawal of the file. One without a time is never older."""
        if withdrawal.stamp.dated:
            times = self._times[withdrawal.doc].setdefault(scope_of(withdrawal), [])
            times.append(withdrawal.stamp.time)

    def compare(self, stored: FactChange) -> None:
        """Note an extraction that the service already has."""
        doc = stored.extraction.doc
        if doc is None or doc not in self._times or stored.is_empty:
            return
        time = stored.stamp.time if stored.stamp.dated else NEVER
        for scope in self._times[doc].keys() & scopes_covering(stored.extraction):
            self._oldest_named[doc, scope] = min(time, self._oldest_named.get((doc, scope), time))

    def count_older(self) -> int:
        """Count the withdrawals with one scope only if even the newest of them is older."""
        named = self._oldest_named.items()
        compared = ((self._times[doc][scope], oldest) for (doc, scope), oldest in named)
        return sum(len(times) for times, oldest in compared if max(times) < oldest)


class StoredWithdrawals:
    """Keeps the times of the service's withdrawals of the documents that a file names."""

    def __init__(self) -> None:
        self._times: dict[str, dict[Scope, int]] = {}  # By the document's digest.

    def watch(self, doc: str) -> None:
        """Keep this document's withdrawals from now on."""
        self._times.setdefault(digest(doc), {})

    def add(self, withdrawal: StoredWithdrawal) -> None:
        """Note a withdrawal that the service already has."""
        if withdrawal.stamp.dated and (times := self._times.get(withdrawal.doc)) is not None:
            times[withdrawal.scope] = max(withdrawal.stamp.time, times.get(withdrawal.scope, NEVER))

    def newest_about(self, change: FactChange) -> int:
        """Return the time of the newest withdrawal that names this change's extraction."""
        if not (times := self._times.get(digest(change.extraction.doc))):
            return NEVER
        return max(times.get(scope, NEVER) for scope in scopes_covering(change.extraction))
