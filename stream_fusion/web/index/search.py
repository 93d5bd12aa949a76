"""Finding entities by any value that a source gave, or by an id."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.records.batch import Value
from stream_fusion.records.text import as_text
from stream_fusion.values.folding import fold, repair, unaccented
from stream_fusion.values.meaning import CLEARED
from stream_fusion.web.index import entities
from stream_fusion.web.index.database import Db, column
from stream_fusion.web.index.paging import Integer, Page, key_in, page_of

_WORD = re.compile(r"[^\W_]+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Each sign counts as a word.
_SPACED_DIGITS = re.compile(r"\+?\(?(?<!\d)\d++(?:[ ().\-/]{1,3}\d++)+")
_FEWEST_DIGITS, _WHOLE_NUMBER = 7, 10
_MOST_TERMS = 32
_MATCHES = """SELECT summaries.id, cluster_id
    FROM search CROSS JOIN summaries CROSS JOIN entities USING (cluster_id)
    WHERE search MATCH ? AND search.rowid > ? AND summaries.id = search.rowid
    ORDER BY search.rowid"""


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


def find(db: Db, query: str, limit: int, after: str | None = None) -> Page[str]:
    """Cluster ids: by id first, then by fused values, then by what else the sources said.

    Within each there is no ranking, for which every match would have to be read.
    """
    return page_of(_matches(db, query, key_in(after, tuple[Integer, Integer], (0, 0))), limit)


def matches(query: str, value: Value) -> bool:
    """Whether a word of the query starts one of the value's, to show why an entity was found."""
    starts = tuple(_words(query))
    return any(word.startswith(starts) for word in _words(_document(_texts([value]))))


def _matches(db: Db, query: str, last: tuple[int, int]) -> Iterator[tuple[tuple[int, int], str]]:
    by_id = _by_id(db, query)
    yield from (((0, place), name) for place, name in enumerate(by_id, 1) if (0, place) > last)
    given = set(by_id)
    for first_tier, wanted in zip((1, 3), _expressions(query), strict=False):
        if first_tier > 1 and (given or last[0] in (1, 2)):
            return
        # On a first page, all that won have just been given, which saves a pass.
        others = wanted if last[0] < first_tier else f"{wanted} NOT won: {wanted}"
        for tier, match in enumerate([f"won: {wanted}", others], first_tier):
            start = last[1] if tier == last[0] else 0
            for row, name in db.execute(_MATCHES, (match, start)) if tier >= last[0] else ():
                if name not in given:
                    given.add(name)
                    yield (tier, row), name


def _by_id(db: Db, query: str) -> list[str]:
    """A cluster id, a record id, or a source and a record id with a slash or a space between."""
    names = [query, query.strip()]
    names += column(db, "SELECT cluster_id FROM crosswalk WHERE record_id = ?", query.strip())
    for gap in "/ ":
        source, _, record_id = query.strip().partition(gap)
        statement = "SELECT cluster_id FROM crosswalk WHERE record_id = ? AND source = ?"
        names += column(db, statement, record_id, source)
    return list(dict.fromkeys(filter(None, (entities.resolve(db, each) for each in names))))


def _expressions(query: str) -> list[str]:
    """For the whole words, and for their beginnings.

    Each term is quoted and has only letters and digits, so none is read as syntax.
    """
    phrases = [" ".join(words) for term in query.split() if (words := _words(term))][:_MOST_TERMS]
    numbers = _digits(query) if _SPACED_DIGITS.fullmatch(query.strip()) else []
    forms = [f'"{number}"' for number in numbers]
    # A whole phone number is one rare word, where its parts are common ones.
    if not numbers or len(numbers[0]) < _WHOLE_NUMBER:
        forms.append(" ".join(f'"{phrase}"' for phrase in phrases))
    beginnings = " ".join(f'"{phrase}"*' for phrase in phrases)
    return [f"({' OR '.join(forms)})", f"({beginnings})"] if phrases else []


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
    forms = []
    for number in _SPACED_DIGITS.findall(text):
        first, *others = _WORD.findall(number)
        national = "".join(others)
        is_prefixed = number.startswith("+") or len(national) >= _WHOLE_NUMBER
        forms += [first + national, national] if is_prefixed else [first + national]
    return [form for form in forms if len(form) >= _FEWEST_DIGITS]


def _words(text: str) -> list[str]:
    """
    >>> _words('Café "Ørsted" OR 東京')
    ['cafe', 'orsted', 'or', '東', '京']
    """
    folded = unaccented(fold(repair(text)))
    return _WORD.findall(folded if folded.isascii() else _UNSPACED.sub(r" \g<0> ", folded))
