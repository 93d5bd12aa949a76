"""Holds the fact model's tuning constants, each with its reason.

They are not user settings. After a change, run `make accuracy`. Limits that
only bound time or memory stay beside the code that they bound.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FactSettings:
    """Holds the constants of the consensus and of training, by subject."""

    # Consensus Maximization. Its weights are relative, as fixed ones would vanish among many facts.

    # An anchor's group is held to its answer by this multiple of the weight of all facts.
    alpha: float = 1.0
    # An extractor may be wrong, so its group is held by only this share of its members' weight.
    own_answer: float = 0.15
    # A label weighs this many times as much as all of its fact's groups together.
    beta: float = 1.0
    # The quorum ignores an extractor with less than this share of the busiest one's reports.
    stray_share: float = 0.02
    # An extractor with this share of one-off relations is open, and might find any relation.
    open_share: float = 0.15
    # These keep a new extractor, whose relations are all new, from looking open.
    prior_answers: int = 50
    # An open extractor is credited with this many subjects, so it covers only rare relations.
    presumed_subjects: int = 2
    # Similar facts of one subject are weak evidence beside a fact's other groups.
    local_weight: float = 0.08
    # Facts within this many characters, a sentence or two, tend to be right or wrong together.
    passage_length: int = 200

    # Votes.

    # An extractor counts as average until it has reported about this many facts.
    prior_facts: int = 10
    # Even the worst extractor keeps this much of an average vote.
    lightest_vote: float = 0.25
    # No extractor gets more than this many average votes, since any can be wrong.
    heaviest_vote: float = 3.0
    # Stated confidence is a weak guide, so it moves a vote by only half of this either way.
    confidence_span: float = 0.5
    # Weights are rounded to this many steps, so that small shifts change no verdict.
    weight_steps: int = 32

    # Acceptance without labels, from the logarithm of the consensus score.

    # This slope gives log-odds, so that a few votes beyond the quorum make a fact likely.
    unlabelled_slope: float = 3
    # A fact that just reaches the quorum is a little more often wrong than right.
    odds_at_quorum: float = 2 / 3
    # Facts are accepted from this probability on, which is the quorum's under the ceiling.
    unlabelled_cut: float = 0.34
    # Extractors share mistakes. In the three public sets together, about this share of the facts
    # with three times the quorum is true.
    unlabelled_ceiling: float = 0.85

    # Time, and independent documents.

    # A wrong or a new object is taken to be one of about this many that nobody has named.
    unnamed_objects: int = 20
    # One document may itself be wrong, however many extractors read it alike.
    highest_odds: float = 50
    # Documents of one date often copy each other. This is the correlation of their errors.
    document_correlation: float = 0.2
    # The weights of statements are rounded to this many steps, so that few of them ever move.
    statement_steps: int = 4
    # Until its documents tell, a relation that changes is taken to do so once in ten years.
    usual_change_rate: float = 0.1
    # Rates differ widely. This is the standard deviation of their natural logarithm.
    change_rate_spread: float = 1.5
    # This share of all relations never changes, as a date of birth does not.
    constant_share: float = 0.2
    # Until they tell, two documents of one date are taken to disagree once in this many cases.
    usual_agreement: int = 5
    # What documents show of their own reliability counts half after this many comparisons.
    prior_pairs: int = 20
    # A rate is learnt from this many of each slot's documents, the latest ones.
    compared_documents: int = 6

    # Training.

    # Methods are compared and calibrated on this many folds of held-out subjects.
    folds: int = 5
    # With fewer true or fewer false labels, a fold would have hardly any of that kind.
    fewest_labels: int = 10
    # A relation with fewer labels gets no feature of its own, which would only fit noise.
    fewest_per_relation: int = 5
    # Words are many and labels few, so their weights are held tightly (scikit-learn's C).
    wording_c: float = 0.15
    # The classifier's features overlap, so its linear part is held more tightly still.
    classifier_c: float = 0.03
    # A smaller leaf would memorise single labels.
    facts_per_leaf: int = 3
    # Each split sees this share of the features, so that the trees differ.
    features_per_split: float = 0.5
    # More trees steady the classifier, but every fact has to pass through each.
    trees: int = 80
    # This bounds the model's size and the time that a fact takes.
    tree_depth: int = 12
    # Consensus scores jump, so calibration bends at these quantiles of the true facts' margins.
    calibration_bends: tuple[float, ...] = (0.25, 0.5, 0.75)
    # This penalty on the bends keeps a few labels from making the curve jagged.
    calibration_stiffness: float = 1.0
    # The curve must rise, so that competing facts keep their order.
    least_slope: float = 0.05


SETTINGS = FactSettings()
