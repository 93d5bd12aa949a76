"""Finds entities by any value that a source gave, or by an id."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from stream_fusion.core.json_codec import as_text, decoder, encode
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.values.folding import fold, repair, unaccented
from stream_fusion.values.meaning import CLEARED, Value
from stream_fusion.web.index import entities
from stream_fusion.web.index.database import Db, column, scalar
from stream_fusion.web.index.paging import Integer, Page, decode_cursor, page_of

_WORD = re.compile(r"[^\W_]+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Each sign counts as a word.
_SPACED_DIGITS = re.compile(r"\+?\(?(?<!\d)\d++(?:[ ().\-/]{1,3}\d++)+")
_DIGIT = re.compile(r"\d")
_FEWEST_DIGITS, _WHOLE_NUMBER = 7, 10
_MOST_TERMS = 32
_FEW = 100
_MATCHES = "SELECT rowid FROM search WHERE search MATCH ? AND rowid > ? ORDER BY rowid"


class Hit(Struct, gc=False):
    """Of a fused record, what a list of entities needs."""

    cluster_id: str
    values: dict[str, Any]
    members_total: int


class _Query(NamedTuple):
    """Describes a full-text query, which matches an entity that has all phrases of any one form."""

    forms: list[list[str]]
    is_prefix: bool

    @property
    def expression(self) -> str:
        """Return the query in FTS5 syntax.

        Each phrase is quoted and has only letters and digits, so none is read as syntax.
        """
        star = "*" * self.is_prefix
        forms = (" ".join(f'"{phrase}"{star}' for phrase in form) for form in self.forms)
        return f"({' OR '.join(forms)})"

    def is_in(self, document: str) -> bool:
        """Return whether a document matches the query, without asking SQLite."""
        end = "" if self.is_prefix else " "
        return any(
            all(f" {phrase}{end}" in f" {document} " for phrase in form) for form in self.forms
        )


_decode_hit: Callable[[bytes], Hit] = decoder(Hit)


def update_entity(
    db: Db, summary_id: int, record: FusedRecord, source_records: Iterable[RecordChange]
) -> None:
    """Update an entity's words in the full-text index.

    The column `won` has the words of the fused values and facts, and `said` those of all other
    claims.
    """
    facts = [fact for listed in record.facts.values() for fact in listed]
    winners = _texts([*record.values.values(), *(fact.object for fact in facts)])
    claims = [value for source_record in source_records for value in source_record.values.values()]
    claims += [other.value for cell in record.evidence.values() for other in cell.alternatives]
    claims += [spelling for fact in facts for spelling in fact.spellings]
    words = _document(winners), _document(_texts(claims) - winners)
    if db.execute("SELECT * FROM search WHERE rowid = ?", (summary_id,)).fetchone() != words:
        db.execute("REPLACE INTO search (rowid, won, said) VALUES (?, ?, ?)", (summary_id, *words))


def find(db: Db, query: str, limit: int, after: str | None = None) -> Page[Hit]:
    """Return a page of the entities that match a query.

    Matches by id come first, then those in fused values, then those in the sources' other claims.
    There is no ranking within these tiers, because that would mean reading every match.
    """
    keyed = _matching_rows(db, query, decode_cursor(after, tuple[Integer, Integer], (0, 0)))
    statement = "SELECT hit FROM summaries WHERE id = ?"
    return page_of(((key, _decode_hit(scalar(db, statement, row))) for key, row in keyed), limit)


def hit_of(record: FusedRecord) -> bytes:
    """Return the encoded search result for a fused record."""
    return encode(Hit(record.cluster_id, record.values, record.members_total))


def matches(query: str, value: Value) -> bool:
    """Return whether a word of the query is a prefix of a word of the value.

    The pages use this to show why an entity was found.
    """
    starts = tuple(_words(query))
    return any(word.startswith(starts) for word in _words(_document(_texts([value]))))


def _matching_rows(
    db: Db, query: str, last: tuple[int, int]
) -> Iterator[tuple[tuple[int, int], int]]:
    """Yield the sort key and the summary id of each match after the key `last`.

    A sort key is the match's tier and its position in that tier.
    """
    statement = "SELECT id FROM summaries WHERE cluster_id = ?"
    by_id = [row for name in _by_id(db, query) for row in column(db, statement, name)]
    yield from (((0, place), row) for place, row in enumerate(by_id, 1) if (0, place) > last)
    for wanted in _queries(query):
        if first_rows := column(db, f"{_MATCHES} LIMIT {_FEW}", wanted.expression, 0):
            keys = (
                _sorted_keys(db, wanted, first_rows)
                if len(first_rows) < _FEW
                else _streamed_keys(db, wanted, last)
            )
            yield from ((key, key[1]) for key in keys if key > last and key[1] not in by_id)
        if first_rows or by_id:
            return


def _sorted_keys(db: Db, wanted: _Query, rows: list[int]) -> list[tuple[int, int]]:
    """Return the sorted keys of a few matches, working out each one's tier from its words.

    Few matches among common words take long to find, so the search is not repeated for each tier.
    """
    won = (scalar(db, "SELECT won FROM search WHERE rowid = ?", row) for row in rows)
    return sorted(
        (1 if wanted.is_in(text) else 2, row) for text, row in zip(won, rows, strict=True)
    )


def _streamed_keys(db: Db, wanted: _Query, last: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """Yield the keys of many matches from `last` on, with one full-text query for each tier."""
    won = f"won: {wanted.expression}"
    for tier, match in enumerate([won, f"{wanted.expression} NOT {won}"], 1):
        if tier >= last[0]:
            rows = db.execute(_MATCHES, (match, last[1] if tier == last[0] else 0))
            yield from ((tier, row) for (row,) in rows)


def _by_id(db: Db, query: str) -> list[str]:
    """Return the cluster ids of the entities that the query names by an id.

    The query may be a cluster id, a record id, or a source and a record id with a slash or a space
    between them.
    """
    names = [query, query.strip()]
    names += column(db, "SELECT cluster_id FROM crosswalk WHERE record_id = ?", query.strip())
    for separator in "/ ":
        source, _, record_id = query.strip().partition(separator)
        statement = "SELECT cluster_id FROM crosswalk WHERE record_id = ? AND source = ?"
        names += column(db, statement, record_id, source)
    return list(dict.fromkeys(filter(None, (entities.resolve(db, name) for name in names))))


def _queries(query: str) -> list[_Query]:
    """Return the full-text queries to try in order: whole words, and then prefixes."""
    phrases = [" ".join(words) for term in query.split() if (words := _words(term))][:_MOST_TERMS]
    numbers = _digits(query) if _SPACED_DIGITS.fullmatch(query.strip()) else []
    forms = [[number] for number in numbers]
    # A whole phone number is one rare word, where its parts are common ones.
    if not numbers or len(numbers[0]) < _WHOLE_NUMBER:
        forms.append(phrases)
    return [_Query(forms, False), _Query([phrases], True)] if phrases else []


def _texts(values: Collection[Value | None]) -> set[str]:
    """Return the distinct texts, flattening lists and objects and skipping absent values."""
    texts = set()
    for value in values:
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, list | dict):
            texts |= _texts(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            texts.add(as_text(value))
    return texts - {CLEARED}


def _document(texts: Iterable[str]) -> str:
    """Join texts into the normalized words that the full-text index stores."""
    forms = []
    for text in sorted(texts):
        forms.append(text)
        if len(text) > _FEWEST_DIGITS and _DIGIT.search(text):
            forms += _digits(text)
    return " ".join(_words(" ".join(forms)))


def _digits(text: str) -> list[str]:
    """Return the bare digits of each phone-like number, so that any punctuation finds it.

    >>> _digits("+1 (206) 555-0100"), _digits("3.5")
    (['12065550100', '2065550100'], [])
    """
    forms = []
    for number in _SPACED_DIGITS.findall(text):
        first, *others = _WORD.findall(number)
        national = "".join(others)
        is_prefixed = number.startswith("+") or len(national) >= _WHOLE_NUMBER
        forms += [first + national, national] if is_prefixed else [first + national]
    return [form for form in forms if len(form) >= _FEWEST_DIGITS]


def _words(text: str) -> list[str]:
    """Split text into lower-case words without accents.

    >>> _words('Café "Ørsted" OR 東京')
    ['cafe', 'orsted', 'or', '東', '京']
    """
    folded = unaccented(fold(repair(text)))
    return _WORD.findall(folded if folded.isascii() else _UNSPACED.sub(r" \g<0> ", folded))
