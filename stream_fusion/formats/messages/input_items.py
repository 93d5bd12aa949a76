"""Convert between the JSON items of the input topics and the engine's changes."""

from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_fusion.core import limits
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.core.names import KnownNames
from stream_fusion.facts.claims import Extraction, Label, Triple
from stream_fusion.formats.messages.contexts import (
    parse_context,
    parse_first_sent,
    parse_former_records,
)
from stream_fusion.formats.messages.json_items import Item, nests_over, too_deep
from stream_fusion.formats.messages.times import format_time, parse_as_of, parse_time
from stream_fusion.fusion.changes import (
    Assignment,
    Erasure,
    FactChange,
    FactInput,
    IdentityChange,
    InputChange,
    LabelChange,
    Merge,
    OverrideChange,
    RecordChange,
    RecordId,
    Stamp,
    Withdrawal,
)
from stream_fusion.values.meaning import CLEARED


def parse_record(item: Item, stamp: Stamp, ignored: KnownNames | None = None) -> RecordChange:
    """Parse an item of the records topic, dropping its ignored attributes."""
    stamp = _with_item_time(item, stamp)
    source, record_id = _record_id(item)
    if _flag(item, "deleted"):
        return RecordChange(stamp, source, record_id, None, {})
    waits = item.get("cluster_id", "") is None
    cluster_id = None if waits else name_field(item, "cluster_id")
    values = check_values(not_ignored(values_of(item), ignored))
    return RecordChange(stamp, source, record_id, cluster_id, values, is_blank=not values)


def values_of(item: Item, cleared_as: str = CLEARED) -> dict[str, Any]:
    """Return a record's values, with `cleared_as` for each attribute listed in `cleared`."""
    values, cleared = item.get("values"), item.get("cleared")
    if not isinstance(values, dict):
        raise _bad_field("values", "an object of attributes")
    if cleared is None:
        return values
    if not isinstance(cleared, list) or not all(isinstance(name, str) for name in cleared):
        raise _bad_field("cleared", "a list of attributes")
    if any(values.get(name) not in (None, "") for name in cleared):
        raise InvalidItem("bad_field", "An attribute is cleared and has a value. Give one of them.")
    return values | dict.fromkeys(cleared, cleared_as)


def not_ignored(values: dict[str, Any], ignored: KnownNames | None) -> dict[str, Any]:
    """Return the values without those of ignored attributes."""
    if not ignored:
        return values
    return {name: value for name, value in values.items() if not ignored.knows(name)}


def parse_fact(item: Item, stamp: Stamp) -> FactInput:
    """Parse an item of the facts topic: an extraction, a label, or a document's withdrawal."""
    stamp = _with_item_time(item, stamp)
    via = item.get("via")
    if via is not None and not isinstance(via, dict):
        raise _bad_field("via", "an object with subject, relation and object")
    via = None if via is None else Triple(*_triple(via))
    if _is_withdrawal(item):
        narrowing = (
            None if item.get(field) in (None, "") else parse_extraction_field(field, item[field])
            for field in ("subject", "relation", "object")
        )
        subject, relation, target = narrowing
        source = name_field(item, "extractor"), name_field(item, "doc")
        return Withdrawal(stamp, *source, subject, relation, target, via, _flag(item, "replacing"))
    claim = *_triple(item), via
    if item.get("correct") is not None:
        label = Label(*claim, _flag(item, "correct"))
        context = parse_context(item) if "context" in item else None
        return LabelChange(stamp, label, _flag(item, "deleted"), context)
    extraction = Extraction(
        *claim,
        extractor=name_field(item, "extractor"),
        confidence=_confidence(item.get("confidence")),
        doc=_optional(item, "doc"),
        start=_offset(item, "start"),
        end=_offset(item, "end"),
        as_of=parse_as_of(item.get("as_of")),
    )
    return FactChange(stamp, extraction, _flag(item, "deleted"))


def _is_withdrawal(item: Item) -> bool:
    """Return whether an item retracts extractions by their document, and names no offset."""
    is_plain = all(item.get(field) is None for field in ("correct", "start", "end"))
    return is_plain and item.get("doc") not in (None, "") and _flag(item, "deleted")


def parse_extraction_field(field: str, value: object) -> Any:
    """Check and return one field of an extraction other than `via`, as `parse_fact` does."""
    item = {field: value}
    match field:
        case "subject" | "extractor":
            return name_field(item, field)
        case "relation" | "object":
            return _fact_text(item, field)
        case "confidence":
            return _confidence(value)
        case "as_of":
            return parse_as_of(value)
        case "doc":
            return _optional(item, field)
    return _offset(item, field)


def parse_override(item: Item, stamp: Stamp) -> OverrideChange:
    """Parse an item of the overrides topic, which sets or lifts an override."""
    change = _override(item, stamp)
    if "former_records" in item:
        change = change.derived_from(parse_former_records(item))
    if "context" not in item and "first_sent" not in item:
        return change
    return replace(change, first_sent=parse_first_sent(item), context=parse_context(item))


def _override(item: Item, stamp: Stamp) -> OverrideChange:
    """Parse the fields that say what an override or a lift does."""
    stamp = _with_item_time(item, stamp)
    cell = name_field(item, "cluster_id"), name_field(item, "attribute")
    records = _records(item)
    if _flag(item, "deleted"):
        return OverrideChange(stamp, *cell, None, None, True, records, *_steward_and_reason(item))
    if "value" not in item:
        raise InvalidItem("missing_field", "value is missing. Give one, or null for no value.")
    source_values = item.get("source_values")
    if not isinstance(source_values, list | None):
        raise _bad_field("source_values", "a list")
    check_values({"value": item["value"], "source_values": source_values})
    seen = _optional(item, "seen")
    return OverrideChange(
        stamp, *cell, item["value"], source_values, False, records, *_steward_and_reason(item), seen
    )


def parse_identity(item: Item, stamp: Stamp) -> IdentityChange:
    """Parse an item of the clusters topic: an assignment, a merge or an erasure."""
    dated, is_lifted = _with_item_time(item, stamp), _flag(item, "deleted")
    if item.get("erased") is not None:
        lifted = is_lifted or not _flag(item, "erased")
        return Erasure(stamp, name_field(item, "cluster_id"), _records(item), lifted)
    if "merged_into" in item and item.get("record_id") is None:
        cluster_id = name_field(item, "cluster_id")
        is_lifted |= item["merged_into"] is None
        survivor = None if is_lifted else name_field(item, "merged_into")
        if survivor == cluster_id:
            raise _bad_field("merged_into", "the id of another entity")
        return Merge(dated, cluster_id, survivor, _flag(item, "pinned") and not is_lifted)
    record, pinned = _record_id(item), _flag(item, "pinned")
    if is_lifted:
        return Assignment(dated, *record, None, pinned)
    cluster_id, origin = name_field(item, "cluster_id"), _optional(item, "from")
    return Assignment(
        dated, record[0], record[1], cluster_id, pinned, origin, *_steward_and_reason(item)
    )


def _record_id(item: Item) -> RecordId:
    return _optional(item, "source") or "", name_field(item, "record_id")


def _records(item: Item) -> tuple[RecordId, ...] | None:
    """Return the sorted, distinct ids in an item's `records`, or None if it has no such list."""
    if (listed := item.get("records")) is None:
        return None
    if not isinstance(listed, list) or not all(isinstance(record, dict) for record in listed):
        raise _bad_field("records", "a list of objects with source and record_id")
    records = tuple(sorted(set(map(_record_id, listed))))
    if len(records) > limits.NAMED_RECORDS or len(encode(records)) > limits.NAMED_RECORDS_BYTES:
        raise InvalidItem(
            "too_many",
            f"records lists over {limits.NAMED_RECORDS:,}, or {limits.NAMED_RECORDS_BYTES:,} "
            "bytes. Leave it out: it then stands for the entity's records.",
        )
    return records


def _steward_and_reason(item: Item) -> tuple[str | None, str | None]:
    return _optional(item, "steward"), _optional(item, "reason", limits.FACT_TEXT_LENGTH)


def _optional(item: Item, field: str, longest: int = limits.NAME_LENGTH) -> str | None:
    """Return a field as `name_field` does, or None if it is missing or empty."""
    return None if item.get(field) in (None, "") else name_field(item, field, longest)


def to_item(change: InputChange) -> Item:
    """Return the input item that would be parsed into this change."""
    item: Item
    kept = "value"  # This field is written even if it is null.
    match change:
        case RecordChange():
            item = {"cluster_id": change.cluster_id, "source": change.source or None}
            item["record_id"] = change.record_id
            item |= {"deleted": True} if change.is_empty else _values_item(change.values)
            kept = "" if change.is_empty else "cluster_id"
        case OverrideChange():
            item = msgspec.structs.asdict(change)
            del item["stamp"], item["context"]
            item["records"] = _records_item(change.records)
            item["former_records"] = change.former_records or None
        case Assignment():
            item = {"source": change.source or None, "record_id": change.record_id}
            item |= {"cluster_id": change.cluster_id, "deleted": change.is_empty}
            item |= {"pinned": change.pinned or None, "from": change.origin}
            item |= {"steward": change.steward, "reason": change.reason}
        case Merge():
            item = {"cluster_id": change.cluster_id, "merged_into": change.merged_into}
            item["pinned"] = change.pinned or None
            kept = "merged_into"
        case Erasure():
            item = {"cluster_id": change.cluster_id, "erased": not change.lifted}
            item["records"] = _records_item(change.records)
        case Withdrawal():
            named = "extractor", "doc", "subject", "relation", "object"
            item = {field: getattr(change, field) for field in named} | {"deleted": True}
            item["via"] = change.via and msgspec.structs.asdict(change.via)
            item["replacing"] = change.is_replacing or None
        case _:
            claim = change.extraction if isinstance(change, FactChange) else change.label
            item = msgspec.structs.asdict(claim) | {"deleted": change.deleted}
            item["via"] = claim.via and msgspec.structs.asdict(claim.via)
            if item.get("as_of") is not None:
                item["as_of"] = format_time(item["as_of"])
    if change.stamp.dated:
        item["updated_at"] = format_time(change.stamp.time)
    return {
        field: value
        for field, value in item.items()
        if field == kept or not (value is None or (field == "deleted" and not value))
    }


def _records_item(records: tuple[RecordId, ...] | None) -> list[Item] | None:
    if records is None:
        return None
    return [{"source": source or None, "record_id": record_id} for source, record_id in records]


def _values_item(values: dict[str, Any]) -> Item:
    """Return a record's `values` field, with its cleared attributes moved to `cleared`."""
    if CLEARED not in values.values():
        return {"values": values}
    given = {name: value for name, value in values.items() if value != CLEARED}
    return {"values": given, "cleared": [name for name in values if name not in given]}


def name_field(item: Item, field: str, longest: int = limits.NAME_LENGTH) -> str:
    """Return a required id or name as text, after checking it. An integer gives its digits."""
    value = item.get(field)
    if type(value) is not str and value is not None:
        if type(value) is float:
            raise _bad_field(field, "text or an integer, since a float may have lost digits")
        if type(value) is not int and not isinstance(value, str):
            raise _bad_field(field, "text or an integer")
        value = str(value)
    if not value or value.isspace():
        raise InvalidItem("missing_field", f"{field} is missing or blank. Give one.")
    if len(value) > longest:
        raise InvalidItem("too_large", f"{field} is over {longest:,} characters. Shorten it.")
    return value


def check_values(values: object) -> dict[str, Any]:
    """Return a record's values, or raise an error if they exceed a limit."""
    if not isinstance(values, dict):
        raise _bad_field("values", "an object of attributes")
    if len(values) > limits.ATTRIBUTES:
        raise InvalidItem(
            "too_large", f"The record has over {limits.ATTRIBUTES} attributes. Drop some."
        )
    is_flat = {list, dict}.isdisjoint(map(type, values.values()))
    if not is_flat and nests_over(limits.NESTING, list(values.values())):
        raise too_deep()
    size = len(encode(values))
    if size > limits.RECORD_BYTES:
        raise InvalidItem(
            "too_large", f"The values are over {limits.RECORD_BYTES:,} bytes. Drop or cut some."
        )
    if "" in values or (size > limits.NAME_LENGTH and max(map(len, values)) > limits.NAME_LENGTH):
        raise _bad_field("An attribute's name", f"1 to {limits.NAME_LENGTH} characters long")
    return values


def _with_item_time(item: object, stamp: Stamp) -> Stamp:
    """Check that the item is an object, and return the stamp with its `updated_at`, if any."""
    if not isinstance(item, dict):
        raise InvalidItem("bad_field", "The item is not a JSON object. Send objects.")
    updated_at = item.get("updated_at")
    return stamp if updated_at in (None, "") else stamp.at(parse_time(updated_at))


def _triple(item: Item) -> tuple[str, str, str]:
    """Return an item's checked subject, relation and object."""
    relation, target = _fact_text(item, "relation"), _fact_text(item, "object")
    return name_field(item, "subject"), relation, target


def _fact_text(item: Item, field: str) -> str:
    """Return an item's checked relation or object. An object may be any number."""
    if field == "object" and isinstance(item.get(field), (float, Decimal)):
        item = {field: str(item[field])}
    return name_field(item, field, limits.FACT_TEXT_LENGTH)


def _flag(item: Item, field: str) -> bool:
    """Return a field that must be true, false or absent. An absent one is false."""
    value = item.get(field)
    if value not in (None, False, True):
        raise _bad_field(field, "true or false")
    return bool(value)


def _confidence(value: object) -> float | None:
    """Return an extraction's confidence, which must be a finite number or absent."""
    if value is None:
        return None
    if not isinstance(value, int | float | Decimal) or not -1e300 < value < 1e300:
        raise _bad_field("confidence", "a number")
    return float(value)


def _offset(item: Item, field: str) -> int | None:
    """Return a field that holds an offset in a text, which must be an integer or absent."""
    value = item.get(field)
    if value is not None and (type(value) is not int or abs(value) >= 2**53):
        raise _bad_field(field, "an integer")
    return value


def _bad_field(field: str, expected: str) -> InvalidItem:
    return InvalidItem("bad_field", f"{field} must be {expected}.")
