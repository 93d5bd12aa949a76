"""Learns how the labels are spelled, as if the truth were one more source.

A label that is spelled like no claim would otherwise teach that every source is wrong.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from stream_fusion.records.batch import Batch, Column
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.comparisons import (
    Claims,
    Pairs,
    find_decoration,
    find_rounding,
    find_scale,
    find_synonyms,
    find_width,
    fits_scale,
)
from stream_fusion.records.training.conventions import claims_in
from stream_fusion.records.training.labels import Labels, Truth, true_values
from stream_fusion.values.meaning import Value

_MOST_LABELS = 300  # These show how the labels are spelled.
_SHORTEST_PART = 3

# It says of one label and one claim, in this order, whether they are the same value.
_Relation = Callable[[Claims, Claims], bool]


def in_spelling_of_claims(
    batch: Batch, truth: Truth, reader: ClaimReader, labels: Mapping[str, Labels]
) -> Truth:
    """Return the truth, with each label that is another spelling of a claim replaced by that claim.

    If there is no such label, the result is `truth` itself.
    """
    respelled: dict[str, dict[str, Value]] = {}
    unlike = [name for name, own in labels.items() if _matched(own) < SETTINGS.labels_alike]
    given = true_values(batch, truth) if unlike else {}
    for name in unlike:
        for cluster, value in _respellings(batch, name, given[name], reader, labels[name]):
            cluster_id = batch.cluster_ids[cluster]
            respelled.setdefault(cluster_id, dict(truth[cluster_id]))[name] = value
    return truth | respelled if respelled else truth


def unusable_labels(labels: Mapping[str, Labels]) -> dict[str, tuple[int, int]]:
    """Find the attributes whose labels match almost no claim. Give how many do, and of how many."""
    return {
        name: (round(_matched(own) * count), count)
        for name, own in labels.items()
        if (count := int(own.is_known.sum())) >= SETTINGS.least_labels_to_doubt
        and _matched(own) < SETTINGS.labels_usable
    }


def _matched(labels: Labels) -> float:
    """Return the share of the labels that match a claim, or 1 if there are none."""
    matched = (labels.cells.clusters.sum(labels.is_right) > 0)[labels.is_known]
    return float(matched.mean()) if len(matched) else 1.0


def _respellings(
    batch: Batch, name: str, given: Column, reader: ClaimReader, labels: Labels
) -> Iterator[tuple[int, Value | None]]:
    """Yield each cluster whose label changes, with the claim that it means, or None if unknown."""
    cells = labels.cells
    claims = claims_in(cells, batch)
    claims = claims[labels.is_known[claims["cluster"]]]
    qualities, votes = cells.parsed["quality"][claims["code"]], cells.votes[claims["candidate"]]
    claims = claims[np.lexsort((-qualities, claims["candidate"], -votes, claims["cluster"]))]
    claims = claims[np.diff(claims["candidate"], prepend=-1) != 0]  # The best of each candidate.
    values = [*given.values]
    for text, source in claims[["text", "source"]].tolist():
        translator = reader.translator(name, batch.sources.values[source] if source >= 0 else None)
        values.append(translator.standard(cells.values[text]) if translator else cells.values[text])
    claims["text"] = np.arange(len(given.values), len(values))

    clusters, starts = np.unique(claims["cluster"], return_index=True)
    leading, true = claims[starts], claims[starts]
    true["text"] = given.codes[clusters]
    parsed = reader.parse(name, given.values)[true["text"]]
    true["identity"], true["magnitude"] = parsed["identity"], parsed["magnitude"]
    true["candidate"][~labels.is_right[leading["candidate"]]] = -1
    pairs = Pairs(true, leading, values, SETTINGS.label_convention_clusters)
    relations, codes = list(_relations(pairs.only(np.arange(len(true))[:_MOST_LABELS]))), {}
    for fits in find_synonyms(pairs):
        codes[int(true["identity"][fits][0])] = int(leading["identity"][fits][0])
    if codes:
        relations.append(
            lambda label, claim: codes.get(int(label["identity"])) == claim["identity"]
        )
    is_matched, ends = cells.clusters.sum(labels.is_right) > 0, [*starts[1:], len(claims)]
    unexplained, resembling = 0, []
    for place in np.flatnonzero(~is_matched[clusters]).tolist():
        label, own = true[place], claims[starts[place] : ends[place]]
        meant = (claim for claim in own if any(same(label, claim) for same in relations))
        if (claim := next(meant, None)) is not None:
            yield label["cluster"], values[claim["text"]]
        elif codes and int(label["identity"]) not in codes:
            yield label["cluster"], None  # It is a code that was too rare to learn.
        elif _is_longer_or_shorter(values[label["text"]], values[own[0]["text"]]):
            resembling.append(label["cluster"])
        else:
            unexplained += 1
    # Where that is how most labels miss, it is their style, and they do not tell who is right.
    if len(resembling) >= max(pairs.least, unexplained + 1):
        yield from ((cluster, None) for cluster in resembling)


def _is_longer_or_shorter(label: Value, claim: Value) -> bool:
    """Return whether one of two names is a part of the other, as `Oak` is of `Oak Holding`."""
    names = ("".join(filter(str.isalnum, str(each).casefold())) for each in (label, claim))
    shorter, longer = sorted(names, key=len)
    return len(shorter) >= _SHORTEST_PART and shorter in longer and not longer.isdigit()


def _relations(pairs: Pairs) -> Iterator[_Relation]:
    """Yield a test for each regular difference between the labels and the leading claims."""
    if (scale := find_scale(pairs)[0]) != 1:
        yield lambda label, claim: bool(fits_scale(label["magnitude"], claim["magnitude"], scale))
    yield from _one_way(pairs)
    for relation in _one_way(Pairs(pairs.other, pairs.own, pairs.values, pairs.least)):
        yield _reversed(relation)


def _reversed(relation: _Relation) -> _Relation:
    return lambda label, claim: relation(claim, label)


def _one_way(pairs: Pairs) -> Iterator[_Relation]:
    """Yield a test for the decoration that the first of each pair has, and for what it has lost."""

    def texts(*claims: Claims) -> list[str]:
        return [str(pairs.values[claim["text"]]) for claim in claims]

    if found := find_decoration(pairs):
        yield lambda *two: len({found.removed_from(text).casefold() for text in texts(*two)}) == 1
    is_number = np.isfinite(pairs.own["magnitude"]).mean() > 0.5
    if loss := find_rounding(pairs) if is_number else find_width(pairs):

        def is_copy(copy: Claims, full: Claims) -> bool:
            one, other = texts(copy, full)
            return loss.explains(one, other, float(copy["magnitude"]), float(full["magnitude"]))

        yield is_copy
