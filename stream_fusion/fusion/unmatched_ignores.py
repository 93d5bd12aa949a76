"""Finds `ignore` settings that match nothing. A misspelled one lets in what was to stay out."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from stream_fusion.core.config import Config
from stream_fusion.core.names import KnownNames, name_key
from stream_fusion.fusion.accepted import FACT_SOURCE
from stream_fusion.fusion.ignored import Ignored

_LEAST_SIMILARITY = 0.65
_MOST_SUGGESTED = 3
_SHORTEST_PART = 3
_WORD_GAP = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class UnmatchedIgnore(NamedTuple):
    """Describes an `ignore` setting that matches nothing. Its text is the note for the user."""

    setting: str
    name: str
    cause: str
    close_names: tuple[str, ...]

    def __str__(self) -> str:
        suggestion = " or ".join(map(repr, self.close_names))
        remedy = f"Did you mean {suggestion}?" if suggestion else "Check its spelling."
        return f"{self.setting} ignores nothing, since {self.cause} {self.name!r}. {remedy}"


def unmatched_ignores(
    config: Config,
    attributes: Collection[str],
    sources: Collection[str],
    attributes_by_source: Mapping[str, Collection[str]],
) -> Iterator[UnmatchedIgnore]:
    """Yield each `ignore` setting that matches none of these attributes or sources.

    A source that `attributes_by_source` lacks is taken to have all the attributes.
    """
    ignored, fed = Ignored.of(config), list(config.facts.attributes.values())
    present = KnownNames([*attributes, *fed])
    published = [name for name in {*attributes, *fed} if not ignored.has_attribute(name)]
    for name, settings in config.attributes.items():
        if settings.ignore and not present.knows(name):
            close = close_names(name, published)
            yield UnmatchedIgnore(f"attributes.{name}.ignore", name, "no record has", close)
    known_sources = KnownNames([*sources, FACT_SOURCE])
    for source, given in config.sources.items():
        setting = f"sources.{source}.ignore"
        if given.ignore and not known_sources.knows(source):
            close = close_names(source, (s for s in sources if not ignored.has_source(s)))
            yield UnmatchedIgnore(setting, source, "no record's source is", close)
        elif not isinstance(given.ignore, bool):
            lists = [v for s, v in attributes_by_source.items() if name_key(s) == name_key(source)]
            names = set[str]().union(*lists) if lists else {*attributes, *fed}
            used = [name for name in names if not ignored.has_claim(source, name)]
            for name in given.ignore:
                if not (KnownNames(names).knows(name) or ignored.has_attribute(name)):
                    cause, close = "no record of that source has", close_names(name, used)
                    yield UnmatchedIgnore(f"{name!r} in {setting}", name, cause, close)


def close_names(name: str, known: Iterable[str]) -> tuple[str, ...]:
    """Return the names that may have been meant, the most similar first.

    A miss costs more than a needless suggestion, so a shared word or initials are enough.

    >>> [close_names(name, ["city", "ssn"]) for name in ("snn", "SSN number", "socialSecurityNo")]
    [('ssn',), ('ssn',), ('ssn',)]
    >>> close_names("salary", ["city", "ssn"])
    ()
    """
    key, words = name_key(name), _words(name)
    ranked = []
    for other in known:
        other_key, other_words = name_key(other), _words(other)
        shorter, longer = sorted([key, other_key], key=len)
        similarity = SequenceMatcher(None, key, other_key).ratio()
        if (
            similarity >= _LEAST_SIMILARITY
            or (len(shorter) >= _SHORTEST_PART and shorter in longer)
            or any(len(word) >= _SHORTEST_PART for word in {*words} & {*other_words})
            or shorter in (_initials(words), _initials(other_words))
        ):
            ranked.append((-similarity, other))
    return tuple(other for _, other in sorted(ranked)[:_MOST_SUGGESTED])


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD_GAP.split(name) if word]


def _initials(words: list[str]) -> str | None:
    return "".join(word[0] for word in words) if len(words) > 1 else None
