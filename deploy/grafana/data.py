"""The dashboard that answers: is the data good? Cells and claims are a sample of what goes out."""

from deploy.grafana.panels import (
    SHARE,
    SHOWN,
    bars,
    count_shown,
    dashboard,
    figure,
    graph,
    rate,
    series,
    share,
    total,
)

_SMOOTH = "5m"  # A sample needs a wider window than a count does.


def _confidence(**how: str) -> str:
    return share(rate("cell_confidence_sum", **how), rate("cell_confidence_count", **how))


def _doubtful(**how: str) -> str:
    doubtful = rate("cell_confidence_bucket", 'le="0.7"', **how)
    return share(doubtful, rate("cell_confidence_count", **how))


def _conflicts(**how: str) -> str:
    return share(rate("conflicting_cells_total", **how), rate("cells_total", **how))


def _wins(**how: str) -> str:
    return share(rate("source_wins_total", **how), rate("source_claims_total", **how))


def _split(part: str, by: str, whole: str) -> str:
    """Each label's share of a total."""
    return f"{rate(part, by=by, over=_SMOOTH)} / scalar({rate(whole, over=_SMOOTH)} > 0) >= 0"


_AT_A_GLANCE = [
    figure(
        "Mean confidence",
        "The share of fused values that the service expects to be right, from sampled cells in "
        "the time shown. It is an estimate: `evaluate` measures against truth.",
        SHARE,
        _confidence(over=SHOWN),
    ),
    figure(
        "Doubtful cells",
        "Sampled cells with a confidence of 70% or less. `review` lists the least confident.",
        SHARE,
        _doubtful(over=SHOWN),
    ),
    figure(
        "Cells in conflict",
        "Sampled cells whose sources disagree in meaning, and not just in spelling.",
        SHARE,
        _conflicts(over=SHOWN),
    ),
    figure(
        "Claims from unseen sources",
        "Sampled values from a source that the model was not trained on. If it stays, retrain.",
        SHARE,
        share(
            rate("unseen_claims_total", 'kind="source"', over=SHOWN),
            rate("source_claims_total", over=SHOWN),
        ),
        {None: "green", 0.01: "orange"},
    ),
    figure(
        "Facts accepted",
        "Of the distinct facts held, at the last rerun.",
        SHARE,
        share(total(series("facts_accepted")), total(series("facts_buffered"))),
    ),
    figure(
        "Cells sampled",
        "What the shares here rest on: a few fused records of every batch, in the time shown.",
        "short",
        count_shown("cells_total"),
    ),
]

_ATTRIBUTES = [
    graph(
        "Confidence by attribute",
        "The mean over five minutes. A step down points to a source that changed, or a new model.",
        SHARE,
        {"{{attribute}}": _confidence(by="attribute", over=_SMOOTH)},
    ),
    graph(
        "Conflict rate by attribute",
        "Cells whose sources disagree, over five minutes. A rise in all attributes at once "
        "points to wrong clusters.",
        SHARE,
        {"{{attribute}}": _conflicts(by="attribute", over=_SMOOTH)},
    ),
    bars(
        "Doubtful cells by attribute",
        "Cells at 70% confidence or less, in the time shown: where review and labels help most.",
        "attribute",
        _doubtful(by="attribute", over=SHOWN),
    ),
]

_SOURCES = [
    graph(
        "Win rate by source",
        "How often a source's value agrees with the fused one, over five minutes.",
        SHARE,
        {"{{source}}": _wins(by="source", over=_SMOOTH)},
    ),
    graph(
        "Claims by source",
        "Each source's share of the values in the sampled entities, over five minutes.",
        SHARE,
        {"{{source}}": _split("source_claims_total", "source", "source_claims_total")},
        stacked=True,
    ),
    bars(
        "Sources ranked",
        "The win rate in the time shown. A source that is often alone wins often too.",
        "source",
        _wins(by="source", over=SHOWN),
    ),
]

_MODEL = [
    graph(
        "How cells were decided",
        "By the model, a rule or an override; or by a vote, for an attribute without a model.",
        SHARE,
        {"{{decided_by}}": _split("cells_total", "decided_by", "cells_total")},
        stacked=True,
    ),
    graph(
        "Unseen sources and attributes",
        "Values from a source, or for an attribute, that the model was not trained on. Always "
        "zero without a model.",
        SHARE,
        {"{{kind}}": _split("unseen_claims_total", "kind", "source_claims_total")},
    ),
    graph(
        "Model changes",
        "The last change of each kind of model, and the last proposal, with their reasons. "
        "`models list` has the whole history.",
        "short",
        {
            "{{kind}} model {{id}} {{action}}: {{reason}}": (
                f"group by (kind, id, action, reason) ({series('model_change_time_seconds')})"
            )
        },
        stacked=True,
    ),
]

_HOLDS = [
    graph(
        "Held changes",
        "About how many changes each hold covers, until it is released. One in the state `alert` "
        "sets nothing aside.",
        "short",
        {
            "{{id}} {{state}}: {{source}}, {{attributes}}, {{from}} to {{until}}. {{reason}}": (
                "max by (id, state, source, attributes, from, until, reason) "
                f"({series('hold_changes')})"
            )
        },
    ),
    graph(
        "Deletes by source",
        "Deletes of records a second. They are never held.",
        "cps",
        {"{{source}}": rate("deletes_total", by="source")},
    ),
]

_FACTS = [
    graph(
        "Facts held and accepted",
        "Distinct facts, at each worker's last rerun. It dips while partitions move.",
        "short",
        {"held": total(series("facts_buffered")), "accepted": total(series("facts_accepted"))},
    ),
    graph(
        "Extractor reliability",
        "By the consensus over all partitions. Every worker reaches the same figure.",
        SHARE,
        {"{{extractor}}": f"avg by (extractor) ({series('extractor_reliability')})"},
    ),
    graph(
        "Subjects without a record",
        "Entities that have only facts. They get no golden row, unless golden.facts_only is set.",
        "short",
        {"subjects": total(series("facts_only_entities"))},
    ),
    graph(
        "Retractions",
        "Of facts, labels and documents, a second. Any gap is of those that match nothing.",
        "cps",
        {"read": rate("retractions_total"), "matched": rate("matched_retractions_total")},
    ),
]

_IDENTITY = [
    graph(
        "Records that wait for a cluster",
        "They are kept, and are in no fused record until entity resolution assigns them.",
        "short",
        {"waiting": total(series("waiting_records"))},
    ),
    graph(
        "Decisions on clusters",
        "Assignments, merges and erasures a second.",
        "cps",
        {"decisions": rate("items_in_total", 'kind="cluster"')},
    ),
]

DATA = dashboard(
    "data",
    "stream-fusion: data",
    "Is the data good?",
    {
        "At a glance": [_AT_A_GLANCE],
        "Attributes and sources": [_ATTRIBUTES, _SOURCES],
        "Holds": [_HOLDS],
        "Model": [_MODEL],
        "Identity": [_IDENTITY],
        "Facts": [_FACTS],
    },
)
