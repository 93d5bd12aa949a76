"""Describes how sources write an attribute, and translates their values into one form."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from msgspec import Struct

from stream_fusion.core.config import AttributeConfig
from stream_fusion.values.kinds import LONGEST_PARSED, plain_text
from stream_fusion.values.lossy_copies import Loss
from stream_fusion.values.meaning import Kind, Value
from stream_fusion.values.numbers import HUNDREDTHS, read_number
from stream_fusion.values.parsed import ParsedValues, ValueParser

_TRANSLATED = 3  # The quality that a value loses, so that one in the usual form is published.


class Decoration(Struct, frozen=True, omit_defaults=True):
    """Describes text that carries no meaning: a prefix and a suffix, or separators."""

    prefix: str = ""  # This and the suffix are in lower case.
    suffix: str = ""
    separators: str = ""
    length: int = 0  # Separators count for nothing only among this many other characters.
    is_usual: bool = False  # Most claims have it, so flat rows keep it.
    sources: tuple[str, ...] = ()  # It was learnt from these, but holds for all.

    def removed_from(self, value: Value) -> Value:
        """Return the value without the decoration, or the very same value if it has none.

        >>> Decoration("no. ").removed_from("No. 12"), Decoration("no. ").removed_from("Nora")
        ('12', 'Nora')
        """
        if not isinstance(value, str):
            return value
        if self.separators:
            bare = value.translate(dict.fromkeys(map(ord, self.separators)))
            return bare if len(bare) == self.length < len(value) else value
        start, end = len(self.prefix), len(value) - len(self.suffix)
        has_it = value[:start].lower() == self.prefix and value[end:].lower() == self.suffix
        return value[start:end] if has_it and start < end else value


def configured_decorations(settings: AttributeConfig) -> tuple[Decoration, ...] | None:
    """Return the config's prefixes and suffixes, the longest first, or None if it lists neither."""
    if settings.prefixes is None and settings.suffixes is None:
        return None
    decorations = [Decoration(prefix=text.lower()) for text in settings.prefixes or ()]
    decorations += [Decoration(suffix=text.lower()) for text in settings.suffixes or ()]
    return tuple(sorted(decorations, key=lambda found: -len(found.prefix + found.suffix)))


class Synonym(Struct, frozen=True, omit_defaults=True):
    """Says that one value stands for another. The numbers are hashes, as in `ParsedValues`."""

    of: int  # The identity of the value that a source writes.
    text: Value | None = None  # The value that it means, unless that could identify a person.
    identity: int = 0  # These three describe that value where there is no text.
    canonical: int = 0
    details: tuple[int, ...] = ()


class Convention(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Describes how one source's values differ from the attribute's usual form."""

    scale: float = 1.0  # Its numbers are multiplied by this.
    synonyms: tuple[Synonym, ...] = ()
    loss: Loss | None = None


USUAL = Convention()


def scaled(value: Value, kind: Kind, scale: float) -> Value:
    """Multiply a number or an amount of money exactly. Any other value stays the very same.

    >>> scaled("$1,250", Kind(), 0.01), scaled("12%", Kind(), 0.01)
    ('12.5 usd', '12%')
    """
    text, mark = plain_text(value), kind.decimal_mark if isinstance(value, str) else None
    meaning = read_number(text, Kind("number", None, mark)) if len(text) <= LONGEST_PARSED else None
    if not meaning or meaning.details[0] in HUNDREDTHS:
        return value
    amount = (Decimal(meaning.canonical.strip("()")) * Decimal(str(scale))).normalize()
    return f"{amount:f}".replace(".", kind.decimal_mark or ".") + f" {meaning.details[0]}".rstrip()


@dataclass(frozen=True)
class Translator:
    """Translates the values that one source gives for one attribute."""

    parser: ValueParser
    kind: Kind
    decorations: tuple[Decoration, ...]
    scale: float
    synonyms: Mapping[int, Synonym]

    def bare(self, value: Value) -> Value:
        """Return the value without any decoration."""
        for decoration in self.decorations:
            value = decoration.removed_from(value)
        return value

    def standard(self, value: Value) -> Value:
        """Return the value as most sources would write it."""
        if self.synonyms:
            identity = int(self.parser.parse([self.bare(value)], self.kind)["identity"][0])
            if (synonym := self.synonyms.get(identity)) and synonym.text is not None:
                return synonym.text
        if self.scale != 1:
            return scaled(self.bare(value), self.kind, self.scale)
        for decoration in self.decorations:
            value = value if decoration.is_usual else decoration.removed_from(value)
        return value

    def translate(self, values: list[Value], parsed: ParsedValues) -> None:
        """Give each parsed value, in place, the meaning of its translation."""
        if self.decorations:
            given, values = values, list(map(self.bare, values))
            places = [place for place, value in enumerate(values) if value is not given[place]]
            self._replace(parsed, {place: values[place] for place in places}, 0)
            for decoration in self.decorations:
                has_it = [decoration.removed_from(given[at]) is not given[at] for at in places]
                parsed["quality"][places] += np.multiply(has_it, 1 if decoration.is_usual else -1)
        texts = {}
        for place, identity in enumerate(parsed["identity"].tolist()):
            synonym = self.synonyms.get(identity)
            if synonym and synonym.text is None:
                _point_at(parsed[place : place + 1], synonym)
            elif synonym:
                texts[place] = synonym.text
            elif self.scale != 1 and not parsed["is_placeholder"][place]:
                texts[place] = scaled(values[place], self.kind, self.scale)
        self._replace(parsed, texts, _TRANSLATED)

    def _replace(self, parsed: ParsedValues, texts: dict[int, Value], cost: int) -> None:
        """Read some of the values as other texts. Each keeps its own spelling."""
        if not texts:
            return
        places, meant = list(texts), self.parser.parse(list(texts.values()), self.kind)
        meant["spelling"] = parsed["spelling"][places]
        meant["quality"] -= cost
        is_other = meant["identity"] != parsed["identity"][places]
        parsed[np.array(places)[is_other]] = meant[is_other]


def _point_at(row: ParsedValues, synonym: Synonym) -> None:
    """Give one parsed value the meaning of a value that is known only by its hashes."""
    row["identity"], row["canonical"] = synonym.identity, synonym.canonical
    row["details"], row["magnitude"] = synonym.details, np.nan
    row["partial"] = row["instant"] = row["is_invalid"] = 0
    row["quality"] -= _TRANSLATED
