"""Detect placeholder ids, which exports write for a missing id or make by rounding a long one.

If they were accepted, they would make one entity of many people, or one record of many rows.
"""

import json
import re
from collections.abc import Collection, Iterable

from stream_fusion.core.errors import InvalidItem
from stream_fusion.engine.state.latest import claim_of
from stream_fusion.fusion.changes import (
    Assignment,
    Erasure,
    InputChange,
    Merge,
    OverrideChange,
    RecordChange,
    Withdrawal,
)

# No entity has this id, so its tombstone deletes nothing. Some sinks stop at an empty id.
NO_ENTITY = "stream-fusion:no-entity"

_MISSING = (
    r"[(<\[]?(null|none|nil|na|n/a|n\.a\.|nan|nat|undefined|unknown|missing|blank|empty)[)>\]]?"
    r"|-1(\.0+)?|[-?.]+|\\n|#(n/a|value!|ref!|name\?|num!|null!)|\[object object\]"
    r"|0{8}(-0{4}){3}-0{12}|" + NO_ENTITY
)
_ROUNDED = r"-?\d([.,]\d+e\+?|e\+)\d+"
is_rounded = re.compile(_ROUNDED, re.IGNORECASE).fullmatch
_is_placeholder = re.compile(rf"\s*({_MISSING}|{_ROUNDED})\s*", re.IGNORECASE).fullmatch


def placeholders_among(ids: Iterable[str], real: Collection[str]) -> set[str]:
    """Return the ids that look like placeholders, except those that are listed as real.

    >>> sorted(placeholders_among(["c1", "0", "NULL", "NA", "4.00012E+15", "4e15"], real=["NA"]))
    ['4.00012E+15', 'NULL']
    """
    return set(filter(_is_placeholder, ids)).difference(real)


def placeholder_error(field: str, value: str) -> InvalidItem:
    """Return the error that explains why this id is refused, and how to allow it."""
    if is_rounded(value.strip()):
        cause = "a long number that a spreadsheet has rounded. Export the ids again, as text"
    else:
        cause = "which stands for a missing id. Give the real one, or leave the row out"
    quoted = json.dumps(value)
    return InvalidItem(
        "bad_field",
        f"{field} is {value!r}, {cause}. If it is a real id, add real_ids = [{quoted}] to "
        "the config.",
    )


def check_ids(change: InputChange, real: Collection[str], is_primary_key: bool = False) -> None:
    """Raise an error if a change has a placeholder for an id.

    A delete may name any id, and a database's primary key is real whatever it looks like.
    """
    if isinstance(change, (OverrideChange, Erasure, Withdrawal)) or change.is_empty:
        return
    if isinstance(change, (RecordChange, Assignment)):
        ids = {
            "cluster_id": change.cluster_id,
            "record_id": not is_primary_key and change.record_id,
        }
    elif isinstance(change, Merge):
        ids = {"merged_into": change.merged_into}
    else:
        ids = {"subject": claim_of(change).subject}
    for field, value in ids.items():
        if value and _is_placeholder(value) and value not in real:
            raise placeholder_error(field, value)
