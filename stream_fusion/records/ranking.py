"""Defines the result of scoring one column of claims."""

from dataclasses import dataclass

from stream_fusion.core.group_index import Flags, Floats, Indices
from stream_fusion.values.parsed import ParsedValues


@dataclass(frozen=True)
class Ranking:
    """Holds a column's candidates. Cluster i has starts[i] to starts[i + 1], best first.

    A candidate is one meaning: all spellings of a value. A cluster without a claim has none.
    """

    is_modelled: Flags  # Per cluster: the model decided it, and not a vote.
    starts: Indices
    spelling: Indices  # Per candidate: its best spelling, as a code of the column.
    confidence: Floats  # Per candidate: the chance that it is right in meaning.
    candidate_of_row: Indices  # Per row of the column: the candidate it claims, or NO_CLAIM.
    parsed: ParsedValues
    parsed_codes: Indices  # Per candidate: its best spelling's place in `parsed`.
    scores: Floats  # Per candidate: what it is ranked by. Equal scores are a tie.
    votes: Floats  # Per candidate.
    precedence: Indices  # Per row of the batch: the higher one wins a tie. See `records.ties`.
