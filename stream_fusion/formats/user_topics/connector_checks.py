"""Detect mistakes in a connector's settings, or in our config, from a user topic's messages."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

from stream_fusion.core.config import TopicConfig
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.user_topics.input_problems import InputProblems, Problem
from stream_fusion.fusion.config_notes import listed

log = logging.getLogger(__name__)

SKIPPED_TRUNCATE = (
    "A row of %s was inserted again, and no delete came before it. Unless its table's truncate is "
    "still on its way, the connector has skipped that, and rows that are gone stay in their "
    "entities. Set skipped.operations=none on it."
)
_DEFAULTS = (
    "In %s, %s may be NULL in rows that show the column's default. On the connector, set "
    "value.converter.replace.null.with.default=false; with Avro, see 'NULL and defaults' in "
    "docs/reference/connectors.md."
)
_LOST_ARRAY = (
    "An update of %s has null for the array %s. PostgreSQL also sends that for a large array of "
    "numbers or times that has not changed, whose value is then lost. Give the table REPLICA "
    "IDENTITY FULL."
)
_INTERVAL = (
    "In %s, %s has an interval of a month or more that came as a count of days, so its months and "
    "years are lost. On the connector, set interval.handling.mode=string."
)
_KEYS_LACK_IDS = (
    "The keys of %s are not its records' %s. So a tombstone does not delete its row, and a row "
    "whose id changes leaves its old record behind. If either can happen, set the topic's "
    "record_id to the fields of the key."
)
_ENCRYPTED = (
    "A schema of %s has a rule that encrypts fields, and their ciphertext is fused as if it were "
    "their value. %s"
)
_DECRYPT = "Have the workers read a decrypted copy of the topic, or ignore those attributes."

# A month counts as 30 days and a fraction, which leaves a time of day. Debezium's own text for an
# interval always starts with the years, and so does not match.
_MONTHS_AS_DAYS = re.compile(r"-?P([3-9]\d|\d{3,})DT[\d.HMS]+")
_NO_TEXT = re.compile(r"-?\d|True|False")


class ConnectorChecks:
    """Checks one topic's messages. A finding is logged once, and noted whenever it is seen."""

    def __init__(self, topic: TopicConfig, problems: InputProblems) -> None:
        self._topic, self._problems = topic, problems
        self._logged: set[tuple[str, ...]] = set()
        self._unseen, self._missed = {*topic.attributes.values(), *(topic.types or ())}, set[str]()
        self._keeps_nulls, self._defaulted = False, set[str]()
        self._arrays: set[str] = set()
        self.has_seen_other_keys = False  # This serves warnings only, and decides on no record.

    def report(self) -> None:
        """Warn of fields that were never seen, and of defaults that may replace NULL.

        This runs on a timer and not for each message, since the next one may show that all is well.
        """
        self._problems.withdraw(self._topic.topic, "field_missing")
        self._problems.withdraw(self._topic.topic, "default_for_null")
        if missed := self._missed & self._unseen:
            text = "No message of %s so far has the field %s. Check this topic's config."
            self._warn("field_missing", text, listed(missed))
        if self._defaulted and not self._keeps_nulls:
            self._warn("default_for_null", _DEFAULTS, listed(self._defaulted), once=True)

    def note_fields(self, find: Callable[[str], Any], absent: object) -> None:
        """Track which of the configured fields have appeared in a row so far."""
        for field in list(self._unseen):
            if (value := find(field)) is absent:
                self._missed.add(field)
            elif value is not None or "." not in field:  # The null may be that of an outer field.
                self._unseen.discard(field)

    def note_defaults(self, message: Item, row: Item, defaults: Mapping[str, Any]) -> None:
        """Track the columns that show their default, until a null proves that NULL is kept."""
        if self._keeps_nulls or not defaults:
            return
        # Debezium leaves this one null outside a snapshot, and its default is "false".
        source = message.get("source")
        is_kept = isinstance(source, dict) and source.get("snapshot", "") is None
        self._keeps_nulls = is_kept or any(row.get(name, "") is None for name in defaults)
        self._defaulted.update(name for name, value in defaults.items() if row.get(name) == value)

    def note_arrays(self, values: Item, may_lack_them: bool, least: int = 2) -> None:
        """Warn if a column that has held an array of non-text items is null in an update.

        Debezium marks an unchanged array of text as unavailable, but sends most others as null.
        """
        for name, value in values.items():
            if type(value) is list and len(value) >= least and _NO_TEXT.match(str(value[0])):
                self._arrays.add(name)
        for name in self._arrays if may_lack_them else ():
            if values.get(name, "") is None:
                self._warn("array_lost", _LOST_ARRAY, repr(name))

    def note_intervals(self, values: Item) -> None:
        """Warn of an interval whose months were converted to days."""
        for name, value in values.items():
            if type(value) is str and "DT" in value and _MONTHS_AS_DAYS.fullmatch(value):
                self._warn("interval_in_days", _INTERVAL, repr(name))

    def note_other_key(self, id_fields: tuple[str, ...]) -> None:
        """Warn that a row's key does not hold its record id. Call this for the first such row."""
        self.has_seen_other_keys = True
        log.warning(_KEYS_LACK_IDS, self._topic.topic, " and ".join(id_fields))

    def note_need_for_keys(self) -> None:
        """Note a problem if the keys are not the record ids, though a message relies on that."""
        if self.has_seen_other_keys:
            self._problems.note(self._topic.topic, "key_is_not_record_id")

    def note_encryption(self) -> None:
        """Warn that the topic's schema encrypts fields."""
        self._warn("encrypted_fields", _ENCRYPTED, _DECRYPT)

    def _warn(self, problem: Problem, text: str, detail: str, once: bool = False) -> None:
        """Note the problem, and log the text once for each detail, or with `once` just once."""
        self._problems.note(self._topic.topic, problem)
        if (log_key := (text,) if once else (text, detail)) not in self._logged:
            self._logged.add(log_key)
            log.warning(text, self._topic.topic, detail)
