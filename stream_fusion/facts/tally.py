"""Summarizes a set of facts for Consensus Maximization, as counts that can be added up.

A fact is a row of zeros and ones: a 1, then who said yes to it among the anchors (the vote and the
six meta-classifiers) and the extractors. The tally holds the sum of those rows' outer products,
their sum for each relation, a histogram of each extractor's confidences, and how often each
relation's documents agree across time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_fusion.core.group_index import Flags, GroupIndex, Indices
from stream_fusion.facts.change_rates import OUTCOMES, document_pairs
from stream_fusion.facts.claims import relation_key
from stream_fusion.facts.columns import group_by, one_of_each
from stream_fusion.facts.table import BINS, UNKNOWN, FactTable

Counts = NDArray[np.int64]
Row = dict[str, int]  # It holds no zero.

VOTE = 1
CLASSIFIERS = range(2, 8)
FIRST_EXTRACTOR = 8
_FIXED_COLUMNS = ("", "v", *(f"c{number}" for number in range(len(CLASSIFIERS))))
_EXTRACTOR = "e"  # Before its name, in a column's.
# A row's name starts with its sort. A cell's starts with the facts' truth, where that matters.
_PAIRS, _RELATION, _SUBJECTS, _CONFIDENCES, _GAPS = "p", "r", "s", "c", "g"
_TRUTHS = "01?"
FALSE, TRUE, UNLABELLED = 0, 1, UNKNOWN  # Places in arrays by truth.
TOTALS = _PAIRS  # The row that has the number of facts, and each voter's.

# Open extraction has no end of relations, so they are counted by a short hash.
_RELATION_HASHES = 1 << 16
_BLOCK = 2048  # Relations that are unpacked at a time.


class FactVotes(Struct, frozen=True, array_like=True, gc=False):
    """Tells who voted for one fact, with the hash of its relation and its label."""

    relation: int
    truth: int
    classifiers: int  # A bit for each that said yes.
    extractors: list[int]  # Places in the subject's list.
    confidences: list[int]  # Each one's bin, or -1.


class SubjectVotes(Struct, frozen=True, array_like=True, gc=False):
    """Holds a root subject's contribution to the tally. Its only text is the extractors' names."""

    extractors: list[str] = []
    facts: list[FactVotes] = []
    # For pairs of its documents: the relation's hash, and the outcome and units of `DocumentPairs`.
    pairs: list[tuple[int, int, int]] = []


def relation_hash(relation: str) -> int:
    return crc32(relation_key(relation).encode()) % _RELATION_HASHES


def votes_by_subject(
    table: FactTable, truths: Indices, classified: Flags | None
) -> dict[str, SubjectVotes]:
    """Return the votes for each fact of the table, by root subject.

    `classified` has a row per fact and a column per meta-classifier.
    """
    bits, relations = (
        _bits(table, classified).tolist(),
        table.relation.array(relation_hash).tolist(),
    )
    voters, bins = table.extractor_of_vote.tolist(), table.confidence_bins.tolist()
    spans = pairwise([0, *table.votes.cumsum().tolist()])
    found: dict[str, tuple[dict[int, int], list[FactVotes]]] = defaultdict(lambda: ({}, []))
    for root, relation, truth, said_yes, (start, end) in zip(
        table.root.tolist(), relations, truths.tolist(), bits, spans, strict=True
    ):
        places, facts = found[root]
        extractors = [places.setdefault(voter, len(places)) for voter in voters[start:end]]
        facts.append(FactVotes(relation, truth, said_yes, extractors, bins[start:end]))
    pairs, pairs_of = document_pairs(table), defaultdict(list)
    for root, fact, outcome, units in zip(
        table.root.tolist(pairs.facts), *(field.tolist() for field in pairs), strict=True
    ):
        pairs_of[root].append((relations[fact], outcome, units))
    return {
        root: SubjectVotes([table.extractors[voter] for voter in places], facts, pairs_of[root])
        for root, (places, facts) in found.items()
    }


class _Votes(NamedTuple):
    """Holds the votes for some facts in arrays."""

    names: list[str]  # The extractors, sorted.
    # These have an entry for each fact.
    subjects: Indices
    relations: Indices
    truths: Indices
    classifiers: Indices
    # These have an entry for each vote.
    facts: Indices
    extractors: Indices
    confidences: Indices
    pairs: Indices  # A row for each of `SubjectVotes.pairs`.


class Tally(Struct):
    """Holds counts in named rows. A change touches few, and each is stored and sent by itself."""

    rows: dict[str, Row] = {}

    @classmethod
    def of(cls, subjects: Sequence[SubjectVotes]) -> "Tally":
        """Count the votes of these subjects."""
        names = sorted({name for subject in subjects for name in subject.extractors})
        place = {name: place for place, name in enumerate(names)}
        facts = [fact for subject in subjects for fact in subject.facts]
        fields = (
            [number for number, subject in enumerate(subjects) for _ in subject.facts],
            [fact.relation for fact in facts],
            [fact.truth for fact in facts],
            [fact.classifiers for fact in facts],
            [number for number, fact in enumerate(facts) for _ in fact.extractors],
            [
                place[subject.extractors[at]]
                for subject in subjects
                for fact in subject.facts
                for at in fact.extractors
            ],
            [at for fact in facts for at in fact.confidences],
        )
        pairs = np.array([pair for subject in subjects for pair in subject.pairs], np.intp)
        arrays = [*(np.array(field, np.intp) for field in fields), pairs.reshape(-1, 3)]
        return cls._counting(_Votes(names, *arrays))

    @classmethod
    def of_table(cls, table: FactTable, truths: Indices, classified: Flags | None) -> "Tally":
        """Count the votes that `votes_by_subject` would return."""
        relations = table.relation.array(relation_hash)
        per_fact = table.root.codes, relations, truths, _bits(table, classified)
        per_vote = table.fact_of_vote, table.extractor_of_vote, table.confidence_bins
        facts, outcomes, units = document_pairs(table)
        pairs = np.column_stack([relations[facts], outcomes, units])
        return cls._counting(_Votes(table.extractors, *per_fact, *per_vote, pairs))

    @classmethod
    def _counting(cls, votes: _Votes) -> "Tally":
        """Return the tally of the votes."""
        tally, columns = cls(), _columns(votes.names)
        voters, truths, relations = columns[FIRST_EXTRACTOR:], votes.truths, votes.relations
        relation, extractor = relations[votes.facts], votes.extractors
        answers = one_of_each(group_by(votes.subjects[votes.facts], relation, extractor))
        for hash_, voter, count in _pair_counts(relation[answers], extractor[answers]):
            tally.rows.setdefault(f"{_SUBJECTS}{hash_}", {})[voters[voter]] = count
        stated = votes.confidences >= 0
        for voter, at, count in _pair_counts(extractor[stated], votes.confidences[stated]):
            tally.rows.setdefault(_CONFIDENCES + voters[voter], {})[str(at)] = count
        for hash_, outcome, units in _pair_counts(*votes.pairs.T):
            tally.rows.setdefault(f"{_GAPS}{hash_}", {})[str(outcome)] = units
        matrix = _said_yes(votes)
        for truth in set(truths.tolist()):
            rows, cells = matrix[truths == truth], [_TRUTHS[truth] + name for name in columns]
            # Sums of zeros and ones are exact in floats, in any order.
            tally._put([_PAIRS + name for name in columns], cells, np.triu(rows.T @ rows))
            hashes, of = np.unique(relations[truths == truth], return_inverse=True)
            sums = GroupIndex(of, len(hashes)).sum_rows(rows)
            tally._put([f"{_RELATION}{relation}" for relation in hashes.tolist()], cells, sums)
        return tally

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Return the sum of the tallies."""
        total = cls()
        for tally in tallies:
            total.add(tally)
        return total

    def add(self, other: "Tally", sign: int = 1) -> None:
        """Add another tally in place, or subtract it if `sign` is -1. Zero counts are removed."""
        for name, cells in other.rows.items():
            row = self.rows.setdefault(name, {})
            for cell, count in cells.items():
                row[cell] = row.get(cell, 0) + sign * count
                if not row[cell]:
                    del row[cell]
            if not row:
                del self.rows[name]

    @property
    def facts(self) -> int:
        """Return the number of facts."""
        return sum(self.rows.get(TOTALS, {}).get(truth, 0) for truth in _TRUTHS)

    @property
    def extractors(self) -> list[str]:
        """Return the extractors' names, sorted as they are in the arrays of the methods below."""
        cells = self.rows.get(TOTALS, ())
        return sorted({cell[2:] for cell in cells if cell[1:2] == _EXTRACTOR})

    def pairs(self) -> Counts:
        """Count the facts that both columns said yes to, by truth and pair of columns."""
        columns = _columns(self.extractors)
        upper = self._by_truth([_PAIRS + name for name in columns])
        return upper + np.triu(upper, 1).transpose(0, 2, 1)

    def confidences(self) -> Counts:
        """Return the number of votes by extractor and confidence bin."""
        names = [_CONFIDENCES + _EXTRACTOR + name for name in self.extractors]
        return self._array(names, list(map(str, range(BINS))))

    def outcomes(self) -> dict[int, Counts]:
        """Return, by the hash of a relation with dated documents, the units of each outcome."""
        names = sorted(name for name in self.rows if name[0] == _GAPS)
        counts = self._array(names, list(map(str, range(OUTCOMES))))
        return {int(name[1:]): row for name, row in zip(names, counts, strict=True)}

    def relation_blocks(self) -> Iterator[list[int]]:
        """Yield the sorted hashes of all relations, a block at a time."""
        hashes = sorted(int(name[1:]) for name in self.rows if name[0] == _SUBJECTS)
        return (hashes[start : start + _BLOCK] for start in range(0, len(hashes), _BLOCK))

    def by_relation(self, hashes: list[int]) -> Counts:
        """Count the facts that each column said yes to, by truth, relation and column."""
        return self._by_truth([f"{_RELATION}{relation}" for relation in hashes])

    def subjects(self, hashes: list[int]) -> Counts:
        """Return, by relation and extractor, the number of subjects it was reported for."""
        columns = _columns(self.extractors)[FIRST_EXTRACTOR:]
        return self._array([f"{_SUBJECTS}{relation}" for relation in hashes], columns)

    def _by_truth(self, names: list[str]) -> Counts:
        """Return the named rows as an array that is indexed by truth, row and column."""
        columns = _columns(self.extractors)
        counts = self._array(names, [truth + name for truth in _TRUTHS for name in columns])
        return counts.reshape(len(names), len(_TRUTHS), -1).swapaxes(0, 1)

    def _array(self, names: list[str], cells: list[str]) -> Counts:
        """Return the named rows as a dense matrix, with a column for each of `cells`."""
        place = {cell: place for place, cell in enumerate(cells)}
        rows = [self.rows.get(name, {}) for name in names]
        counts = np.zeros((len(names), len(cells)), np.int64)
        counts[
            np.arange(len(rows)).repeat(list(map(len, rows))),
            [place[cell] for row in rows for cell in row],
        ] = [count for row in rows for count in row.values()]
        return counts

    def _put(self, names: list[str], cells: list[str], counts: NDArray[np.float64]) -> None:
        """Store a matrix's nonzero counts under these names of rows and cells."""
        rows, columns = np.nonzero(counts)
        found = rows.tolist(), columns.tolist(), counts[rows, columns].astype(np.int64).tolist()
        for row, column, count in zip(*found, strict=True):
            self.rows.setdefault(names[row], {})[cells[column]] = count


def _columns(extractors: list[str]) -> list[str]:
    """Return the column names: the constant, the vote, the meta-classifiers and the extractors."""
    return [*_FIXED_COLUMNS, *(_EXTRACTOR + name for name in extractors)]


def _bits(table: FactTable, classified: Flags | None) -> Indices:
    """Return a number for each fact, with a bit for each meta-classifier that said yes to it."""
    if classified is None:
        return np.zeros(len(table), np.intp)
    bits: Indices = (classified << np.arange(len(CLASSIFIERS))).sum(axis=1)
    return bits


def _pair_counts(
    first: Indices, second: Indices, times: Indices | None = None
) -> Iterator[tuple[int, int, int]]:
    """Yield each distinct pair of the two arrays' entries, and how often it occurs.

    `times` says for how many each entry counts, if not for one.
    """
    pairs = group_by(first, second)
    counts = pairs.count() if times is None else pairs.sum(times).astype(np.intp)
    found = pairs.common(first).tolist(), pairs.common(second).tolist(), counts.tolist()
    return zip(*found, strict=True)


def _said_yes(votes: _Votes) -> NDArray[np.float64]:
    """Build a matrix with a row for each fact, and a 1 in each column that said yes to it."""
    matrix = np.zeros((len(votes.truths), FIRST_EXTRACTOR + len(votes.names)))
    matrix[:, 0], matrix[:, VOTE] = 1, np.bincount(votes.facts, minlength=len(matrix)) > 1
    matrix[:, CLASSIFIERS] = votes.classifiers[:, None] >> np.arange(len(CLASSIFIERS)) & 1
    matrix[votes.facts, FIRST_EXTRACTOR + votes.extractors] = 1
    return matrix
