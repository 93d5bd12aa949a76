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
_NUMBER = re.compile(r"\(?\+?\(?(?<!\d)\d(?:[ ().\-/]{0,3}+\d){6,}+")  # Of seven digits or more.
# A country's calling code. None is the start of another, so its first digits give its length.
_CALLING_CODE = re.compile(r"[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3}")
_JOINER = re.compile("['\u2019.&-]")
_JOINED_WORD = re.compile(rf"(?<![^\s(\"])[^\W_]++(?:{_JOINER.pattern}[^\W_]++)++(?!@)")
_DIGIT = re.compile(r"\d")
_FEWEST_DIGITS, _WHOLE_NUMBER = 7, 10
_MOST_TERMS = 32
_FEW = 100
MOST_COUNTED = 10_000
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


class Search:
    """The entities that match a query. A page of them and their count share one look-up."""

    def __init__(self, db: Db, query: str) -> None:
        self._db, self._query = db, query
        self._by_id = _rows_by_id(db, query)
        self._queries, self._first_rows = _choose_queries(db, query, has_id=bool(self._by_id))

    def page(self, limit: int, after: str | None = None) -> Page[Hit]:
        """Return a page of the matches.

        Matches by id come first, then whole words, and then beginnings of words. Of each of those,
        a match in a fused value precedes one in the sources' other claims. If there are only a few
        matches, a fused value that equals the query comes before all words. There is no other
        ranking, because that would mean reading every match.
        """
        keyed = self._rows_after(decode_cursor(after, tuple[Integer, Integer], (0, 0)))
        return page_of(((key, _hit_at(self._db, row)) for key, row in keyed), limit)

    def count(self) -> int:
        """Count the matches, up to `MOST_COUNTED`."""
        if len(self._first_rows) < _FEW:
            return min(len({*self._by_id, *self._first_rows}), MOST_COUNTED)
        statement = (
            f"SELECT count(*) FROM ({_MATCHES} LIMIT {MOST_COUNTED}) "
            "WHERE rowid NOT IN (SELECT value FROM json_each(?))"
        )
        expression, by_id = self._queries[-1].expression, encode(self._by_id).decode()
        by_words: int = scalar(self._db, statement, expression, 0, by_id)
        return min(len(self._by_id) + by_words, MOST_COUNTED)

    def _rows_after(self, last: tuple[int, int]) -> Iterator[tuple[tuple[int, int], int]]:
        """Yield the sort key and the summary id of each match after the key `last`.

        A sort key is the match's tier and its position in that tier.
        """
        db, by_id, queries = self._db, self._by_id, self._queries
        yield from (((0, place), row) for place, row in enumerate(by_id, 1) if (0, place) > last)
        keys: Iterable[tuple[int, int]]
        if len(self._first_rows) < _FEW:
            keys = sorted((_tier(db, self._query, queries, row), row) for row in self._first_rows)
        else:
            keys = _streamed_keys(db, queries, last)
        yield from ((key, key[1]) for key in keys if key > last and key[1] not in by_id)


def all_hits(db: Db, limit: int, after: str | None) -> Page[Hit]:
    """Return a page of all entities."""
    query = "SELECT id, hit FROM summaries WHERE id > ? ORDER BY id"
    rows = db.execute(query, (decode_cursor(after, Integer, 0),))
    return page_of(((row, _decode_hit(hit)) for row, hit in rows), limit)


def hit_of(record: FusedRecord) -> bytes:
    """Return the encoded search result for a fused record."""
    return encode(Hit(record.cluster_id, record.values, record.members_total))


def matches(query: str, value: Value) -> bool:
    """Return whether a word of the query is a prefix of a word of the value.

    The pages use this to show why an entity was found.
    """
    starts = tuple(_words(_document([query])))
    return any(word.startswith(starts) for word in _words(_document(_texts([value]))))


def _choose_queries(db: Db, query: str, *, has_id: bool) -> tuple[list[_Query], list[int]]:
    """Return the queries of the first reading that matches anything, and its first few matches.

    Each query matches all that those before it do. An id is not taken for the start of a word.
    """
    for forms in _readings(query):
        queries = [_Query(forms, False), *[_Query(forms, True)] * (not has_id)]
        if rows := column(db, f"{_MATCHES} LIMIT {_FEW}", queries[-1].expression, 0):
            return queries, rows
    return [], []


def _tier(db: Db, query: str, queries: list[_Query], row: int) -> int:
    """Work out a match's tier from its words.

    Few matches among common words take long to find, so the search is not repeated for each tier.
    """
    won, said = db.execute("SELECT won, said FROM search WHERE rowid = ?", (row,)).fetchone()
    if queries[0].is_in(won):
        hit, letters = _hit_at(db, row), "".join(_words(query))
        return 1 if any("".join(_words(t)) == letters for t in _texts(hit.values.values())) else 2
    return 3 if queries[0].is_in(f"{won} {said}") else 4 if queries[-1].is_in(won) else 5


def _streamed_keys(
    db: Db, queries: list[_Query], last: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """Yield the keys of many matches from `last` on, with one full-text query for each tier."""
    tiers = [f"({scope}{wanted.expression})" for wanted in queries for scope in ("won: ", "")]
    for place, match in enumerate(tiers):
        if (tier := place + 2) >= last[0]:
            only_here = " NOT ".join([match, *tiers[:place]])
            rows = db.execute(_MATCHES, (only_here, last[1] if tier == last[0] else 0))
            yield from ((tier, row) for (row,) in rows)


def _hit_at(db: Db, row: int) -> Hit:
    return _decode_hit(scalar(db, "SELECT hit FROM summaries WHERE id = ?", row))


def _rows_by_id(db: Db, query: str) -> list[int]:
    statement = "SELECT id FROM summaries WHERE cluster_id = ?"
    return [row for name in _by_id(db, query) for row in column(db, statement, name)]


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


def _readings(query: str) -> list[list[list[str]]]:
    """Return the ways to read a query, in the order to try them, as forms for a `_Query`."""
    terms = [words for term in query.split() if (words := _words(term))][:_MOST_TERMS]
    phrases, joined = ([gap.join(words) for words in terms] for gap in (" ", ""))
    forms = [phrases, joined] if joined != phrases and _joined_words(query) else [phrases]
    numbers = [[digits] for digits in _digits(query)] if _NUMBER.fullmatch(query.strip()) else []
    # A whole phone number is one rare word, where its parts are common ones.
    if numbers and len(numbers[0][0]) >= _WHOLE_NUMBER:
        return [numbers, forms]
    return [numbers + forms] if terms else []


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
        if len(text) >= _FEWEST_DIGITS and _DIGIT.search(text):
            forms += _digits(text)
        if _JOINER.search(text):
            forms += _joined_words(text)
    return " ".join(_words(" ".join(forms)))


def _digits(text: str) -> list[str]:
    """Return each phone-like number as bare digits, and without its country and trunk prefixes.

    Values and queries both get these forms, so any way to write a number finds any other.

    >>> _digits("+1 (206) 555-0100"), _digits("020 7946 0958"), _digits("3.5")
    (['12065550100', '2065550100'], ['02079460958', '2079460958'], [])
    """
    forms: list[str] = []
    for number in _NUMBER.findall(text):
        digits = "".join(groups := _WORD.findall(number))
        national = digits.lstrip("0")
        is_international = "+" in number or digits.startswith("00")
        if is_international and (code := _CALLING_CODE.match(national)):
            national = national[code.end() :]
        elif len(digits) - len(groups[0]) >= _WHOLE_NUMBER:
            national = digits[len(groups[0]) :]
        elif len(digits) == _WHOLE_NUMBER + 1:
            national = national.removeprefix("1")  # This is North America's trunk prefix.
        forms += dict.fromkeys([digits, national.lstrip("0")])
    return [form for form in forms if len(form) >= _FEWEST_DIGITS]


def _joined_words(text: str) -> list[str]:
    """Return the words that have punctuation inside, without it. Numbers are left out.

    >>> _joined_words("O'Brien of I.B.M., 3.5, a.b@c.org")
    ['OBrien', 'IBM']
    """
    joined = (_JOINER.sub("", word) for word in _JOINED_WORD.findall(text))
    return [word for word in joined if not word.isdigit()]


def _words(text: str) -> list[str]:
    """Split text into lower-case words without accents.

    >>> _words('Café "Ørsted" OR 東京')
    ['cafe', 'orsted', 'or', '東', '京']
    """
    folded = unaccented(fold(repair(text)))
    return _WORD.findall(folded if folded.isascii() else _UNSPACED.sub(r" \g<0> ", folded))
