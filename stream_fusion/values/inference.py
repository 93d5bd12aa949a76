"""Tells an attribute's kind from its values."""

from collections import Counter
from collections.abc import Callable, Iterable

from stream_fusion.values.kinds import fold, interpret, read_number
from stream_fusion.values.meaning import Value
from stream_fusion.values.times import read_time, shown_order

_MOST = 0.6
_MAX_CODE_LETTERS = 4
_MAX_CONTRARY_DATES = 0.01  # Slips of the pen. More, and the sources differ in their order.
_MIN_REORDERED_CELLS = 0.1


def kind_of(samples: Iterable[list[Value]]) -> str:
    """Each sample is the claims of one cell."""
    cells = [
        {
            fold(str(value))
            for value in sample
            if isinstance(value, str | int | float)
            and not interpret("code", str(value)).is_placeholder
        }
        for sample in samples
    ]
    cells = list(filter(None, cells))
    texts = [text for cell in cells for text in cell]

    def mostly(test: Callable[[str], object]) -> bool:
        return sum(bool(test(text)) for text in texts) > _MOST * len(texts)

    if not texts:
        return "auto"
    if mostly(lambda text: read_time(None, True, text)):
        return _time_kind(texts)
    if mostly(_is_code):
        return "number" if mostly(read_number) else "code"
    reordered = sum(map(_has_reordering, cells))
    if reordered > _MIN_REORDERED_CELLS * len(cells) and mostly(_has_no_digit):
        return "name"
    return "auto"


def _time_kind(texts: list[str]) -> str:
    orders = Counter(filter(None, map(shown_order, texts)))
    for order, count in orders.items():
        if count >= (1 - _MAX_CONTRARY_DATES) * orders.total():
            return f"time_{order}"
    return "time"


def _is_code(text: str) -> bool:
    return not _has_no_digit(text) and sum(map(str.isalpha, text)) <= _MAX_CODE_LETTERS


def _has_no_digit(text: str) -> bool:
    return not any(map(str.isdigit, text))


def _has_reordering(cell: set[str]) -> bool:
    """Two spellings have the same words in another order."""
    meanings = [interpret("text", text).pieces for text in cell]
    return len({tuple(sorted(words)) for words in meanings}) < len(set(meanings))
