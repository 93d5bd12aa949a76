"""Checks single values by the config: listed placeholders, `valid` and simple constraints."""

import re

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.config import Validity
from stream_fusion.core.group_index import Flags, Floats
from stream_fusion.core.json_codec import as_text
from stream_fusion.records.constraints import Constraint
from stream_fusion.records.violations import Operand, Table
from stream_fusion.values.lists import items_of
from stream_fusion.values.meaning import CLEARED, Kind, Value
from stream_fusion.values.parsed import (
    SECONDS_A_YEAR,
    ParsedValues,
    are_same,
    lacks_century,
    order_keys,
    parse_uncached,
    possible_dates,
)


def is_listed(parsed: ParsedValues, listed: ParsedValues) -> Flags:
    """Flag each value that means the same as one of the listed values.

    A part of a listed value is not listed: `1911-11-11` in the list does not match `1911`.
    """
    found = np.zeros(len(parsed), bool)
    for place in range(len(listed)):
        one = listed[place : place + 1]
        is_whole = (parsed["canonical"] == one["canonical"]) | (parsed["instant"] != 0)
        found |= are_same(parsed, one) & is_whole
    return found


def _as_configured(kind: Kind) -> Kind:
    """Return the kind without date padding, for reading a limit in the config.

    A limit of 1 January is that day, whatever a source means by it.
    """
    return replace(kind, pads_years=False, pads_months=False)


def breaks(parsed: ParsedValues, constraint: Constraint, kind: Kind) -> Flags:
    """Flag each value that violates a constraint on a single value."""
    rows = np.arange(len(parsed))
    names = {field.attribute for field in constraint.fields}
    operands = dict.fromkeys(names, Operand.read(parsed, rows))
    kinds = dict.fromkeys(names, _as_configured(kind))
    table = Table(np.append(rows, len(rows)), rows, operands, kinds)
    return table.violations_within_cluster(constraint) > 0


def is_valid(values: list[Value], parsed: ParsedValues, valid: Validity, kind: Kind) -> Flags:
    """Flag each value that passes the config's `valid` check.

    A list is valid if all its items are, and a record may always say that it has no value.
    """
    if kind.name == "list":
        kind, is_list = Kind(), [True] * len(values)
    else:
        is_list = [isinstance(value, list) for value in values]
    allowed = _holds(values, parsed, valid, kind)
    for place in np.flatnonzero(is_list).tolist():
        items = items_of(values[place], is_delimited=True)
        allowed[place] = _holds(items, parse_uncached(items, kind), valid, kind).all()
    allowed |= np.array([value == CLEARED for value in values], bool)
    return allowed


def _holds(values: list[Value], parsed: ParsedValues, valid: Validity, kind: Kind) -> Flags:
    """Flag each value that satisfies `min`, `max`, `one_of` and `pattern`."""
    holds = np.ones(len(values), bool)
    for sign, limit in (1, valid.min), (-1, valid.max):
        if limit is not None:
            bound = parse_uncached([limit], _as_configured(kind))
            has_dates = parsed["is_dated"] | bound["is_dated"]
            least = sign * order_keys(bound.repeat(len(parsed)), has_dates)
            is_within = (sign * _possible_keys(values, parsed, has_dates) >= least).any(axis=0)
            holds &= is_within | (has_dates & are_same(parsed, bound))  # Any time on the last day.
    if valid.one_of:
        holds &= is_listed(parsed, parse_uncached(list(valid.one_of), kind))
    if valid.pattern is not None:
        pattern = re.compile(valid.pattern)
        holds &= np.array([bool(pattern.fullmatch(as_text(value))) for value in values], bool)
    return holds


def _possible_keys(values: list[Value], parsed: ParsedValues, among_dates: Flags) -> Floats:
    """Return the values' sort keys, with a row for each way to read an ambiguous date.

    A date may leave open the order of day and month, or its century.
    """
    keys = np.tile(order_keys(parsed, among_dates), (2, 1))
    unordered = np.flatnonzero(parsed["is_dated"] & np.isnan(keys[0]))
    keys[:, unordered] = possible_dates([values[place] for place in unordered.tolist()])
    shift = np.where(lacks_century(parsed), 100 * SECONDS_A_YEAR, 0)
    return np.concatenate((keys - shift, keys, keys + shift))
