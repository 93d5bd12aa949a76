"""Logs who decided what, from the overrides, labels, pins and erasures in the input topics."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from math import sqrt
from typing import Any, Literal, NamedTuple

import msgspec

from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.core.limits import FACT_TEXT_LENGTH
from stream_fusion.core.names import name_key
from stream_fusion.facts.ignored import uses_relation
from stream_fusion.formats.messages.input_items import parse_fact, parse_identity, parse_override
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.fusion.changes import (
    Assignment,
    Erasure,
    LabelChange,
    Merge,
    OverrideChange,
    RecordId,
)
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.kafka.log_reader import usable_items
from stream_fusion.stream.ports import Message
from stream_fusion.values.folding import caseless
from stream_fusion.web.index import identity
from stream_fusion.web.index.database import Db, rows_by_key
from stream_fusion.web.index.paging import LAST, Integer, Page, decode_cursor, page_of

Action = Literal[
    "correct", "confirm", "clear", "lift",
    "accept", "reject", "withdraw",
    "move", "join", "unpin", "erase", "readmit",
]  # fmt: skip

MEMBERS = "members"  # The target of decisions on which records belong together.
_Z = 1.96  # For 95%.


class Context(msgspec.Struct, omit_defaults=True):
    """Holds the `context` field, which the server adds to its messages and the workers ignore."""

    ref: str | None = None
    steward: str | None = None
    reason: str | None = None
    confirms: bool = False
    undoes: bool = False
    # For a cell that was drawn at random: the model that decided it, and whether it was right.
    checked_model: str | None = None
    was_right: bool | None = None


class Decision(msgspec.Struct, omit_defaults=True):
    """Describes one decision of a steward, as the activity log stores it."""

    action: Action
    cluster_id: str
    steward: str | None = None
    reason: str | None = None
    origin: str | None = None  # The cluster that records left, or at which a query began.
    override: OverrideChange | None = None
    label: LabelChange | None = None
    records: tuple[RecordId, ...] = ()
    undoes: bool = False

    @property
    def target(self) -> str:
        """Return the key of what was decided within the cluster.

        A later decision with the same cluster and target replaces this one.
        """
        if self.override:
            return cell_target(self.override.attribute)
        if self.label:
            return fact_target(self.label.label.relation, self.label.label.object)
        return "erasure" if self.action in ("erase", "readmit") else MEMBERS


class ActivityEntry(NamedTuple):
    """Holds a logged decision with its time and, if a page sent it, its reference."""

    id: int
    time: int
    ref: str | None
    decision: Decision


class Precision(NamedTuple):
    """Counts the spot checks of a model, and how many of them found the value right."""

    checked: int
    right: int

    @property
    def interval(self) -> tuple[float, float]:
        """Return the 95% Wilson score interval, which is valid for few answers too.

        >>> [round(bound, 3) for bound in Precision(20, 18).interval]
        [0.699, 0.972]
        """
        wrong, total = self.checked - self.right, self.checked + _Z**2
        middle = (self.right + _Z**2 / 2) / total
        spread = _Z * sqrt(self.right * wrong / self.checked + _Z**2 / 4) / total
        return max(middle - spread, 0), min(middle + spread, 1)


_decode: Callable[[bytes], Decision] = decoder(Decision)
_ENTRIES = "SELECT id, time, ref, decision FROM activity"
_LATEST_FIRST = "ORDER BY time DESC, id DESC"


def cell_target(attribute: str) -> str:
    """Return the target key of decisions on an attribute's value."""
    return f"cell {name_key(attribute)}"


def fact_target(relation: str, fact_object: str) -> str:
    """Return the target key of decisions on a fact."""
    return f"fact {caseless(relation)}\n{caseless(fact_object)}"


def apply_overrides(db: Db, messages: Iterable[Message], config: Config, ignored: Ignored) -> None:
    """Log each override in these messages as a decision, unless its attribute is ignored."""
    for message in messages:
        for item, change in usable_items(message, parse_override, config.real_ids):
            assert isinstance(change, OverrideChange)
            if ignored.has_attribute(change.attribute):
                continue
            context = _context_of(item)
            action: Action = "clear" if change.value is None else "correct"
            action = "lift" if change.deleted else "confirm" if context.confirms else action
            decision = Decision(action, change.cluster_id, change.steward, change.reason)
            decision.override, decision.records = change, change.records or ()
            _insert_decision(db, message, change.stamp.place, decision, context)


def apply_facts(db: Db, messages: Iterable[Message], config: Config, ignored: Ignored) -> None:
    """Log each label in these messages as a decision, unless its relation is ignored."""
    for message in (m for m in messages if b'"correct"' in (m.value or b"")):
        for item, change in usable_items(message, parse_fact, config.real_ids):
            if isinstance(change, LabelChange) and not uses_relation(
                change.label, ignored.relations
            ):
                label = change.label
                action: Action = "accept" if label.correct else "reject"
                decision = Decision("withdraw" if change.deleted else action, label.subject)
                decision.label, decision.origin = change, label.via.subject if label.via else None
                _insert_decision(db, message, change.stamp.place, decision, _context_of(item))


def apply_clusters(db: Db, messages: Iterable[Message], config: Config) -> None:
    """Log the pins and erasures of the clusters topic, and store its assignments and merges.

    The pins of one message count as one decision if they have the same origin, destination, steward
    and reason.
    """
    for message in messages:
        moves = defaultdict[tuple[Any, ...], list[tuple[Item, Assignment]]](list)
        merged = set()
        for item, change in usable_items(message, parse_identity, config.real_ids):
            if isinstance(change, Erasure):
                decision = Decision("readmit" if change.lifted else "erase", change.cluster_id)
                _insert_decision(db, message, change.stamp.place, decision, Context())
                continue
            assert isinstance(change, Assignment | Merge)
            if isinstance(change, Merge):
                merged.add((change.cluster_id, change.merged_into))
            elif change.pinned:
                move = (
                    *_origin_and_destination(db, change),
                    change.is_empty,
                    change.steward,
                    change.reason,
                )
                moves[move].append((item, change))
            identity.add_change(db, change)
        for (origin, destination, is_lift, *signature), pins in moves.items():
            action: Action = "join" if (origin, destination) in merged or len(pins) > 1 else "move"
            decision = Decision(
                "unpin" if is_lift else action, destination or origin or "", *signature
            )
            decision.origin = origin
            decision.records = tuple((pin.source, pin.record_id) for _, pin in pins)
            _insert_decision(db, message, pins[0][1].stamp.place, decision, _context_of(pins[0][0]))


def entries(
    db: Db, steward: str, cluster_id: str, limit: int, after: str | None
) -> Page[ActivityEntry]:
    """Return a page of the activity log, the latest first. An empty filter matches everything."""
    where, parameters = "(time, id) < (?, ?)", list[object]()
    parameters += decode_cursor(after, tuple[Integer, Integer], (LAST, LAST))
    if steward:
        where += " AND steward = ?"
        parameters.append(steward)
    if cluster_id:
        where += " AND (cluster_id = ? OR origin = ?)"
        parameters += cluster_id, cluster_id
    return page_of(
        (((entry.time, entry.id), entry) for entry in _entries(db, where, *parameters)), limit
    )


def latest(db: Db, cluster_id: str, target: str) -> ActivityEntry | None:
    """Return the latest decision on a target in this cluster, or None if there is none."""
    where = "(cluster_id = ?1 OR origin = ?1) AND target = ?2"
    return next(_entries(db, where, cluster_id, target), None)


def by_ref(db: Db, ref: str) -> ActivityEntry | None:
    """Return the decision that was sent with this reference, or None if it is not indexed."""
    return next(_entries(db, "ref = ?", ref), None)


def precision(db: Db, model: str) -> Precision:
    """Count the spot checks of a model, and how many of them found the value right.

    Only the last answer on each cell counts, and an answer that was undone does not.
    """
    answers = """
        SELECT was_right, max(time) FROM activity WHERE checked_model = ?
        GROUP BY cluster_id, target"""
    query = f"SELECT count(was_right), total(was_right) FROM ({answers})"
    return Precision(*map(int, db.execute(query, (model,)).fetchone()))


def expire(db: Db, cutoff: int) -> None:
    """Delete the decisions that are older than the cutoff."""
    db.execute("DELETE FROM activity WHERE time < ?", (cutoff,))


def remove_ignored(db: Db, ignored: Ignored) -> None:
    """Delete the decisions on ignored attributes and relations."""
    for key, stored in rows_by_key(db, "activity", "id", "decision"):
        override, label = (decision := _decode(stored)).override, decision.label
        if (override and ignored.has_attribute(override.attribute)) or (
            label and uses_relation(label.label, ignored.relations)
        ):
            db.execute("DELETE FROM activity WHERE id = ?", (key,))


def _entries(db: Db, where: str, *parameters: object) -> Iterator[ActivityEntry]:
    """Return the entries that match an SQL condition, the latest first."""
    rows = db.execute(f"{_ENTRIES} WHERE {where} {_LATEST_FIRST}", parameters)
    return (ActivityEntry(key, time, ref, _decode(decision)) for key, time, ref, decision in rows)


def _origin_and_destination(db: Db, pin: Assignment) -> Sequence[str | None]:
    """Return the cluster that a pin moves its record from, and the one that it moves it to.

    A lift names neither, so they are looked up in the current clustering.
    """
    if not pin.is_empty:
        return pin.origin, pin.cluster_id
    state = identity.clustering(db, (), [record := (pin.source, pin.record_id)])
    return state.entity_of(record), state.entity_without_pins(record)


def _context_of(item: Item) -> Context:
    """Return an item's context, or an empty one if it is missing, invalid or too long."""
    with suppress(msgspec.ValidationError):
        context = msgspec.convert(item.get("context") or {}, Context)
        if len(encode(context)) < 8 * FACT_TEXT_LENGTH:
            return context
    return Context()


def _insert_decision(
    db: Db, message: Message, place: int, decision: Decision, context: Context
) -> None:
    """Insert a decision and the records that it names, unless it was read before."""
    decision.steward = context.steward or decision.steward
    decision.reason = context.reason or decision.reason
    decision.undoes = context.undoes
    position = message.topic, message.partition, message.offset, place, message.timestamp
    row = (
        *(" ".join(map(str, position)), message.timestamp),
        *(decision.cluster_id, decision.origin, decision.target, decision.steward),
        *(context.ref, context.checked_model, context.was_right, encode(decision)),
    )
    added = db.execute(f"INSERT OR IGNORE INTO activity VALUES (NULL{', ?' * len(row)})", row)
    if added.rowcount:
        mentions = [(name, source, added.lastrowid) for source, name in decision.records]
        db.executemany("INSERT INTO mentions VALUES (?, ?, ?)", mentions)
