"""Counts the true values that the old and the new side of a comparison get right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from stream_fusion.fusion.comparison import Pair
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.values.meaning import CLEARED, NO_VALUE, Value
from stream_fusion.values.parsed import are_same


class TruthScores:
    """Collects the labelled cells of the pairs that pass through it."""

    def __init__(self, truth: Mapping[str, Mapping[str, Value]], judge: Fuser) -> None:
        """`judge` says which spellings mean the same, for both sides."""
        self._truth, self._judge = truth, judge
        self._cells: dict[str, list[list[Value]]] = defaultdict(list)  # True, old and new values.

    def noting(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Yield the pairs, and note their labelled cells that have a value on either side."""
        for pair in pairs:
            cluster_id = next((record.cluster_id for record in pair if record), "")
            for name, true in self._truth.get(cluster_id, {}).items():
                fused = [r.values.get(r.spelling_of(name)) if r else None for r in pair]
                if fused != [None, None]:
                    cell = [CLEARED if v in (None, NO_VALUE) else v for v in (true, *fused)]
                    self._cells[self._judge.names.usual(name)].append(cell)
            yield pair

    def counts(self) -> Iterator[tuple[str, int, int, int]]:
        """Yield each attribute with its labelled cells, and how many each side has right."""
        parse = self._judge.scorer.reader.parse
        for name, cells in sorted(self._cells.items()):
            true, old, new = (parse(name, list(values)) for values in zip(*cells, strict=True))
            yield name, len(cells), int(are_same(true, old).sum()), int(are_same(true, new).sum())
