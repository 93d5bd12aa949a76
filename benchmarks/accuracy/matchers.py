"""Decides whether a value counts as the true one."""

import math
import re
import unicodedata
from typing import Literal

from msgspec import Struct

_NUMBER = re.compile(r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<unit>[^\W\d]*)")
_TIME_OF_DAY = re.compile(r"(?P<hour>\d?\d):(?P<minute>\d\d)(?::\d\d)?\s*(?P<half>[ap]?)")


class Matcher(Struct, frozen=True, forbid_unknown_fields=True):
    """A way to compare a value with the truth. docs/explanation/accuracy.md describes the fields.

    >>> Matcher("number", units={"MHz": 0.001}).matches("3200 MHz", "3.20 GHz")
    True
    >>> Matcher("words", shortest_word=2).matches("Ada B. King", "King, Ada")
    True
    """

    by: Literal["text", "letters", "words", "number", "time"] = "text"
    extract: str | None = None
    tolerance: float = 0.0
    units: dict[str, float] = {}
    shortest_word: int = 1
    ignored_words: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            re.compile(self.extract or "")
        except re.error as error:
            raise ValueError(f"`extract` is not a regular expression: {error}") from error

    def matches(self, value: str, truth: str) -> bool:
        """Return whether the value counts as the true one."""
        value, truth = self._relevant_part(value), self._relevant_part(truth)
        match self.by:
            case "letters":
                return "".join(self._words(value)) == "".join(self._words(truth))
            case "words":
                return sorted(self._words(value)) == sorted(self._words(truth))
            case "time":
                return self._time_of_day(value) == self._time_of_day(truth)
            case "number":
                distance = abs(self._number(value) - self._number(truth))
                return value == truth or round(distance, 9) <= self.tolerance
            case "text":
                return value == truth

    def _relevant_part(self, text: str) -> str:
        """Return the part that `extract` finds, or else the whole text, in lower case."""
        found = re.search(self.extract, text) if self.extract else None
        return (found[found.lastindex or 0] if found else text).strip().casefold()

    def _words(self, text: str) -> list[str]:
        """Split the text into words, without accents, apostrophes or other punctuation."""
        decomposed = unicodedata.normalize("NFKD", text)
        plain = re.sub(r"[\u0300-\u036f'\u2019]", "", decomposed)
        ignored = {word.casefold() for word in self.ignored_words}
        return [
            word
            for word in re.findall(r"[^\W_]+", plain)
            if len(word) >= self.shortest_word and word not in ignored
        ]

    def _number(self, text: str) -> float:
        """Return the first number times the factor of its unit, or NaN if there is none."""
        found = _NUMBER.search(text)
        if not found:
            return math.nan
        factors = {unit.casefold(): factor for unit, factor in self.units.items()}
        return float(found["number"]) * factors.get(found["unit"], 1)

    def _time_of_day(self, text: str) -> tuple[int, int] | str:
        """Return the hour and minute, or the letters and digits of a text that has no time."""
        found = _TIME_OF_DAY.search(text)
        if not found:
            return "".join(self._words(text))
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] == "p")
        return hour, int(found["minute"])
