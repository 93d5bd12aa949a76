"""Generate an endless feed about a fixed set of companies, so that its state stays small."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import cycle
from random import Random

from stream_fusion.samples.facts import generate_facts
from stream_fusion.samples.records import Row, generate_records

EXTRACTORS = 5

_DELETED_SHARE = 0.08
_MISFILED_SHARE = 0.02


def trickle(companies: int, seed: int) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield the record rows and fact rows of one company after another, in endless rounds.

    At any time a few rows are deleted and a few records lie in the wrong cluster. Which ones
    changes from round to round, and only those changes are repeated.
    """
    rng = Random(seed)
    names = [f"c{number}" for number in range(companies)]

    def withdrawn(row: Row) -> Row:
        return row | {"deleted": str(rng.random() < _DELETED_SHARE).lower()}

    def misfiled(row: Row) -> Row:
        moves = rng.random() < _MISFILED_SHARE
        return withdrawn(row | {"cluster_id": rng.choice(names)} if moves else row)

    records, _ = generate_records(companies, seed)
    facts, _ = generate_facts(companies, EXTRACTORS, seed)
    return zip(
        _changes(records, "cluster_id", names, misfiled),
        _changes(facts, "subject", names, withdrawn),
        strict=True,
    )


def _changes(
    rows: list[Row], column: str, names: list[str], disturb: Callable[[Row], Row]
) -> Iterator[list[Row]]:
    """Cycle through the companies, and yield the rows that differ from the last round's."""
    by_name, sent = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    for row in rows:
        by_name[row[column]].append(row)
    for name in cycle(names):
        before, sent[name] = sent[name], list(map(disturb, by_name[name]))
        yield [row for row in sent[name] if row not in before]
