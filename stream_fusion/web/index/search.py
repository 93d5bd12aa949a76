"""Finding entities by any value that a source gave, or by an id."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.records.batch import Value
from stream_fusion.records.text import as_text
from stream_fusion.values.folding import fold, repair, unaccented
from stream_fusion.values.meaning import CLEARED
from stream_fusion.web.index import entities
from stream_fusion.web.index.database import Db, column, one
from stream_fusion.web.index.paging import Integer, Page, key_in, page_of

_WORD = re.compile(r"[^\W_]+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Each sign counts as a word.
_SPACED_DIGITS = re.compile(r"[+(]*\d+(?:[ ().\-/]+\d+)+")
_FEWEST_DIGITS = 7
_MOST_TERMS = 32


def note_entity(db: Db, row: int, record: FusedRecord | None, said: Iterable[RecordChange]) -> None:
    won = others = ""
    if record:
        facts = [fact for listed in record.facts.values() for fact in listed]
        winners = set(_texts([*record.values.values(), *(fact.object for fact in facts)]))
        claims = chain(
            (value for each in said for value in each.values.values()),
            (other.value for each in record.evidence.values() for other in each.alternatives),
            (spelling for fact in facts for spelling in fact.spellings),
        )
        won, others = _document(winners), _document(set(_texts(claims)) - winners)
    if db.execute("SELECT * FROM search WHERE rowid = ?", (row,)).fetchone() != (won, others):
        db.execute("DELETE FROM search WHERE rowid = ?", (row,))
        if record:
            db.execute("INSERT INTO search (rowid, won, said) VALUES (?, ?, ?)", (row, won, others))


def find(db: Db, query: str, limit: int, after: str | None = None) -> Page[FusedRecord]:
    """Ids first, then fused values, then what else the sources said.

    Within each there is no ranking, for which every match would have to be read.
    """
    last = key_in(after, tuple[Integer, Integer], (0, 0))
    matches = ((key, entities.fused(db, name)) for key, name in _matches(db, query, last))
    return page_of(((key, record) for key, record in matches if record), limit)


def values_found(db: Db, query: str, most: int) -> Iterator[tuple[str, dict[str, Value]]]:
    for _, name in islice(_matches(db, query, (0, 0)), most):
        if record := entities.fused(db, name):
            yield name, record.values


def matches(query: str, value: Value) -> bool:
    """Whether a word of the query starts one of the value's, to show why an entity was found."""
    starts = tuple(_words(query))
    return any(word.startswith(starts) for word in _words(_document(_texts([value]))))


def _matches(db: Db, query: str, last: tuple[int, int]) -> Iterator[tuple[tuple[int, int], str]]:
    by_id = _by_id(db, query)
    yield from (((0, place), name) for place, name in enumerate(by_id, 1) if (0, place) > last)
    statement = """SELECT id, cluster_id FROM search CROSS JOIN summaries
        WHERE search MATCH ? AND search.rowid > ? AND id = search.rowid ORDER BY search.rowid"""
    for tier, expression in enumerate(_expressions(db, query, bool(by_id)), 1):
        if tier >= last[0]:
            rows = db.execute(statement, (expression, last[1] if tier == last[0] else 0))
            yield from (((tier, row), name) for row, name in rows if name not in by_id)


def _by_id(db: Db, query: str) -> list[str]:
    """A cluster id, a record id, or a source and a record id with a slash or a space between."""
    names = [query, query.strip()]
    names += column(db, "SELECT cluster_id FROM crosswalk WHERE record_id = ?", query.strip())
    for gap in "/ ":
        source, _, record_id = query.strip().partition(gap)
        statement = "SELECT cluster_id FROM crosswalk WHERE record_id = ? AND source = ?"
        names += column(db, statement, record_id, source)
    return list(dict.fromkeys(filter(None, (entities.resolve(db, each) for each in names))))


def _expressions(db: Db, query: str, is_id: bool) -> list[str]:
    """Each term is quoted and has only letters and digits, so none is read as syntax."""
    phrases = [" ".join(words) for term in query.split() if (words := _words(term))][:_MOST_TERMS]
    if not phrases:
        return []
    digits = "".join(f' OR "{each}"' for each in _digits(query.strip()))
    terms = " ".join(f'"{phrase}"' for phrase in phrases)
    wanted = f"({terms}{digits})"
    if not (is_id or one(db, "SELECT rowid FROM search WHERE search MATCH ? LIMIT 1", wanted)):
        wanted = "(" + " ".join(f'"{phrase}"*' for phrase in phrases) + ")"
    return [f"won: {wanted}", f"{wanted} NOT won: {wanted}"]


def _texts(values: Iterable[Value | None]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            yield from _texts(value.values() if isinstance(value, dict) else value)
        elif value is not None and value != CLEARED:
            yield as_text(value)


def _document(texts: Iterable[str]) -> str:
    return " ".join(_words(" ".join(form for t in sorted(texts) for form in (t, *_digits(t)))))


def _digits(text: str) -> list[str]:
    """A phone number is found however it is punctuated.

    >>> _digits("+1 (206) 555-0100"), _digits("3.5")
    (['12065550100', '2065550100'], [])
    """
    if not _SPACED_DIGITS.fullmatch(text):
        return []
    groups = _WORD.findall(text)
    forms = "".join(groups), "".join(groups[1:]) if text.startswith("+") else ""
    return [form for form in forms if len(form) >= _FEWEST_DIGITS]


def _words(text: str) -> list[str]:
    """
    >>> _words('Café "Ørsted" OR 東京')
    ['cafe', 'orsted', 'or', '東', '京']
    """
    folded = unaccented(fold(repair(text)))
    return _WORD.findall(folded if folded.isascii() else _UNSPACED.sub(r" \g<0> ", folded))
