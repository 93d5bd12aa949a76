"""Holds the record model's tuning constants, each with its reason.

They are not user settings. After a change, run `make accuracy`. Limits that
only bound time or memory stay beside the code that they bound.

A "pseudo" count is imagined evidence, which keeps an estimate sensible where real evidence is thin.
"""

from dataclasses import dataclass

NO_SLACK = 1e3  # No weight gets this large, so its penalty stays quadratic.


@dataclass(frozen=True)
class Regularization:
    """Sets how tightly weights are held to their prior."""

    strength: float
    # Past this, a weight grows at little cost (it is the sinh of a normal variable). So one
    # decisive feature takes over, where a plain quadratic penalty would spread the credit.
    slack_from: float = NO_SLACK
    value_scale: float = 1.0  # Loosens it for the weights of single values.
    # These tighten it for an attribute's own part, and for features of one column. Many of those
    # say nearly the same, so together they would move a score further than the others can.
    own_scale: float = 1.0
    narrow_scale: float = 1.0


@dataclass(frozen=True)
class Hyperparameters:
    """Holds the settings of stagewise training, among which `Selection` chooses."""

    regularization: Regularization
    starts_from_agreement: bool = False
    weak_labels: float = 0.0  # The weight of all guessed labels, against 1 for the real ones.
    stages: int = 1
    augmentation: float = 0.0  # Augmented clusters for each labelled one.
    without: frozenset[str] = frozenset()  # Features left out, in an ablation.


@dataclass(frozen=True)
class RecordSettings:
    """Holds the constants of training and scoring, by subject."""

    # Trust in sources.

    # Each step of expectation-maximisation runs this often. Many more would fit noise.
    trust_rounds: int = 10
    # Every source starts as more often right than wrong, so the first round is a vote.
    first_accuracy: float = 0.7
    # These pull a source with few claims towards the average accuracy.
    pseudo_claims: int = 5
    # These pull a source's accuracy in one attribute towards its overall accuracy.
    pseudo_claims_per_attribute: int = 15
    # Until the data shows otherwise, a mistaken source chooses among this many values.
    usual_wrong_values: int = 4
    # These pull that number towards the usual one where few mistakes are seen.
    pseudo_mistakes: int = 40
    # The number stays in this range, so that agreement is neither worthless nor proof.
    wrong_value_limits: tuple[float, float] = (2, 30)
    # Even the worst source's vote counts for its value, and never against it.
    least_trust: float = 0.1
    # It takes this many cells with a third independent vote to judge sources.
    min_decisive_cells: int = 20

    # Copiers.

    # Copiers add little, so n of them count as n ** (1 - this) sources.
    copy_discount: float = 0.9
    # No one level of agreement proves copying, so the first start averages over these.
    suspicious_agreement: tuple[float, ...] = (0.6, 0.8, 0.9, 0.95)
    # The second start takes the level, of these, that leaves the fewest groups.
    wary_agreement: tuple[float, ...] = (0.6, 0.65, 0.7, 0.75, 0.8)
    # These keep two sources that seldom meet from looking like copiers.
    pseudo_disagreements: int = 2
    # Two sources against one may be copiers or both right, so this many groups must remain.
    least_groups: int = 3
    # Two sources are copiers if they share this much of their mistakes.
    shared_mistakes: float = 0.7
    # Early steps ask for more, or all who are right together would count as one source.
    early_shared_mistakes: float = 0.85
    # The second start can merge good sources, so its errors must coincide this much less.
    second_start_margin: float = 1.5

    # Similar and contained values.

    # Shared words weigh this many times the rivals' mean overlap beyond chance.
    overlap_factor: float = 2.0
    # An equal claim must count for more than one with the same words.
    max_overlap: float = 0.95
    # Shared words count in full only in a cell where no value has more votes than this.
    exact_votes: int = 3
    # An equal claim must count for more than a near number.
    max_nearness: float = 0.99
    # Where the true number is repeated exactly, a near one should only settle ties.
    near_miss: float = 0.25
    # Numbers turn from estimates to exact as equal claims exceed near ones by these factors.
    excess_of_equals: tuple[float, float] = (1.5, 4.0)
    # They also turn exact as the agreement beyond chance (kappa) crosses this range.
    exact_kappa: tuple[float, float] = (0.25, 0.5)
    # Rounding alone gives equal claims these odds against the closest unequal ones.
    least_odds_of_equals: float = 0.1
    # Ratios are tried only if this share of the numbers is positive, as sizes are.
    positive_share: float = 0.95
    # These keep a few similar rivals from earning a weight.
    unrelated_pseudo_cells: int = 5
    # A smaller weight or gain would only cost time.
    least_similarity: float = 0.05
    # A fuller value wins with a little under half the votes of one that it contains.
    usual_generality: float = 0.55
    # The learned weight is never zero, so that labels can still raise it.
    generality_limits: tuple[float, float] = (0.05, 0.9)
    # These pull the weight towards the usual one where few cells show it.
    generality_pseudo_cells: int = 20
    # A cell with fewer votes shows nothing, since a confirmed value leads there anyway.
    generality_least_votes: int = 4
    # More votes say no more than this many, as cells differ by more than chance.
    generality_most_votes: int = 12

    # Confusion matrices.

    # A matrix grows with the square of its values, so it has at most this many.
    confusion_values: int = 12
    # Those values must make up this share of the claims, since others get no correction.
    confusion_share: float = 0.95
    # A value in fewer cells is too rare to estimate a row for.
    confusion_cells_per_value: int = 10
    # Expectation-maximisation runs this often, as a matrix has many entries to settle.
    confusion_rounds: int = 30
    # For each entry of a source's matrix, these pull it towards that of all sources.
    confusion_pseudo_claims: float = 0.025
    # How alike the sources are is unknown, so the test for a pattern tries these priors.
    confusion_strengths: tuple[float, ...] = (1, 4, 16, 64, 256)

    # Placeholders, units and locales.

    # Among fewer values, a source's favourite is a bias, which trust weighs.
    placeholder_min_distinct: int = 20
    # A placeholder fills every gap, so it is this many times as frequent as the mean value.
    placeholder_frequency: int = 8
    # A value in fewer clusters may go unconfirmed by chance.
    placeholder_min_clusters: int = 8
    # Where sources agree less than this, their disagreeing tells nothing.
    min_usual_agreement: float = 0.4
    # Many values are tested, so one must fall short by this many standard errors.
    placeholder_z: int = 3
    # A value whose rivals coincide this much more than usual is a synonym of theirs.
    synonym_ratio: float = 1.5
    # This allows for chance in that test where values hardly ever coincide.
    synonym_slack: float = 0.005
    # A value that looks invalid is real only if it recurs in this many clusters.
    accepted_min_clusters: int = 3
    # If more of the labels look invalid, the kind is too narrow to reject values.
    max_invalid_labels: float = 0.05
    # Fewer clusters do not show a column's unit.
    unit_min_clusters: int = 8
    # Sources err, so only this share of the bare numbers must equal one with the unit.
    unit_agreement: float = 1 / 3
    # Where too few can be compared, this share of all numbers must state the unit.
    unit_share: float = 0.9
    # A source needs this many values to get its own locale, since one may be a typo.
    locale_proofs: int = 3

    # The conventions of sources.

    # A difference between sources must recur in this many clusters. A model holds no rarer value.
    convention_clusters: int = 10
    # This share of a source's values must have a prefix, for it to say nothing about any of them.
    convention_share: float = 0.9
    # A source may depart from its convention this often, since people type into it too.
    convention_slips: float = 0.05
    # If more of the values were equal before they changed, the source has broken.
    convention_formerly_equal: float = 0.2
    # A source that uses one value more than this often beside another tells the two apart.
    synonym_slips: float = 0.02
    # A value that predicts its partner this much worse than the source's others do is broader.
    synonym_shortfall: float = 0.2

    # Attributes that belong together.

    # This many pairs of records must differ in both attributes.
    group_min_pairs: int = 20
    # Of the pairs that differ in one, this share must differ in the other. Typos keep it below 1.
    group_share: float = 0.85
    # Of the remaining pairs, fewer than this share may, or else the other differs all the time.
    group_otherwise: float = 0.25
    # More attributes differ together because a whole record is stale or of another entity.
    largest_group: int = 5

    # Changes over time.

    # Fewer changes do not show whether sources follow them.
    min_changes: int = 10
    # A wrong verdict overturns votes, so following must beat chance by this z-score.
    change_z: int = 3
    # Agreement cannot show how often a source learns of a real change, so this is assumed.
    follow_rate: float = 0.15
    # Many real changes never spread, however many sources there are.
    max_followed: float = 0.4
    # Agreement's estimate counts as this many labels, so that labels soon outrank it.
    change_pseudo_labels: int = 4
    # Agreement misses changes that nobody follows, so labels start from at least this.
    least_change_prior: float = 0.25
    # A weaker tendency in the labels is left to the stages, which also weigh the sources.
    least_change_from_labels: float = 0.75
    # Any change may be an error, so older claims keep some weight.
    max_change_chance: float = 0.95

    # Labels and systems of record.

    # If a smaller share of an attribute's labels match a claim, their spelling is learnt.
    labels_alike: float = 0.8
    # Labels are few, and their spelling is not kept, so it need recur in only this many clusters.
    label_convention_clusters: int = 4
    # If a smaller share match even then, they say more about their spelling than about the sources.
    labels_usable: float = 1 / 3
    # Fewer labels may all miss by chance.
    least_labels_to_doubt: int = 5
    # From this nearness on, numbers are estimates, and a label need not equal a claim.
    nearness_of_estimates: float = 0.8
    # A claim further from the label than this share of the radius is still wrong.
    label_radius: float = 1 / 3
    # Over fewer labelled disputes, a merely good source may look perfect.
    authority_min_cells: int = 50
    # A system of record matches this share of the labels, as a few labels are wrong.
    authority_share_of_cells: float = 0.99
    # This is lower, as a source may hold a stale record beside the right one.
    authority_share_of_claims: float = 0.9
    # The stages cannot be trusted in a situation with a smaller share of the labels.
    novel_share: float = 0.02
    # A rarer value or format gets no weight of its own, which would only fit noise.
    min_sightings: int = 5

    # The stages.

    # Every candidate setting is fitted once for each fold, so there are few.
    folds: int = 4
    # This is the default. It stays near the agreement, so a few labels change little.
    cautious: Hyperparameters = Hyperparameters(
        Regularization(strength=30, own_scale=0.5, narrow_scale=0.5), starts_from_agreement=True
    )
    # Without sources, only a second stage can tell good records by their other values.
    cautious_without_sources: Hyperparameters = Hyperparameters(
        Regularization(strength=60, own_scale=0.5, narrow_scale=0.5), stages=2
    )
    # This is the paper's setting: loose weights, and weak labels for unlabelled cells.
    semi_supervised: Hyperparameters = Hyperparameters(Regularization(strength=1), weak_labels=0.2)
    # This lets one feature take over, as a system of record should.
    few_features_decide: Hyperparameters = Hyperparameters(
        Regularization(strength=3, slack_from=0.15)
    )
    # This suits a truth that favours certain values, whoever claims them.
    values_are_preferred: Hyperparameters = Hyperparameters(
        Regularization(strength=10, slack_from=0.2, value_scale=10)
    )
    # Between these numbers of labelled disputes, luck matters less and less.
    bolder_disputes: tuple[float, float] = (50, 200)
    # Over that range, a bolder setting must lead by these many standard errors.
    bolder_z: tuple[float, float] = (2.5, 1.0)
    # Another stage is held as tightly as the first, so it risks little.
    stage_z: float = 0.5
    # A setting must save this much squared error in each dispute to be worth its time.
    least_gain: float = 0.001
    # Each stage costs time in every fusion, so the search stops here.
    max_stages: int = 15
    # These amounts of augmentation are tried. The copies must stay fewer than real clusters.
    augmentations: tuple[float, float] = (0.1, 0.3)
    # Settings are compared at their best of these scales, since calibration comes later.
    sharpnesses: tuple[float, ...] = (0.25, 0.5, 1, 2, 4)
    # The truth often has one format, so the spelling's weights are held loosely.
    spelling: Regularization = Regularization(strength=3, slack_from=1, own_scale=0.5)
    # The scale of the agreement's weights is held tightly, since a few labels may mislead.
    tempering: Regularization = Regularization(strength=40)
    # That scale stays positive, so that labels cannot reverse the agreement.
    tempering_limits: tuple[float, float] = (0.05, 3.0)

    # The contest between the stages, the agreement and the rules.

    # Between these numbers of labelled disputes, the stages become the default.
    contest_disputes: tuple[float, float] = (20, 80)
    # With few labels they must prove a gain. With many, they gain more often than it shows.
    z_to_prefer_model: tuple[float, float] = (0.5, -1.0)
    # Where the agreement is the default, the stages need this lead in standard errors.
    z_of_model: float = 0.5
    # Where the stages are the default, the agreement needs this lead.
    z_of_agreement: float = 1.5
    # A rule needs a larger lead, since one of the many may well be lucky.
    z_of_rules: float = 1.7
    # A rule's confidence is coarse, so it must gain this share of the disputes.
    least_gain_of_rule: float = 0.05
    # A rule's choice starts with these log-odds, which calibration then corrects.
    rule_weight: float = 2.0
    # A source priority ranks this many sources, as later ones seldom decide.
    ranked_sources: int = 5

    # Confidence.

    # The errors of two sources in one cell have about this correlation in the public data sets.
    error_correlation: float = 0.25
    # Without labels, scores are scaled by this. It was fitted to the public data sets.
    sharpness: float = 0.9
    # Without labels, these weigh `coverage_features`. They were fitted likewise.
    coverage: tuple[float, ...] = (1.8, 0.0, 0.0, 0.0, 0.0, 0.4, 2.0)
    # All sources may make the same mistake, which agreement cannot show, up to this often.
    max_shared_errors: float = 0.06
    # A cell that has only placeholders is hardly ever right.
    coverage_of_placeholders: float = 0.05
    # These priors, for the sharpness and then the coverage, keep a few labels from doing much.
    calibration_spreads: tuple[float, ...] = (0.5, 0.7, 0.4, 0.1, 0.8, 0.3, 0.3, 0.5)
    # Labels must gain this much log-likelihood to overrule the usual tempering.
    untempered_gain: int = 2
    # A cell with this share of the ceiling is sure. Only such cells can test the ceiling.
    sure_share: float = 0.95
    # It takes this many sure, labelled cells to say much of errors that are rare.
    ceiling_pseudo_cells: int = 200
    # Without a model, these stand for all claims being wrong, so a lone claim gets 0.83.
    votes_for_none: float = 0.2
    # A placeholder gets at most this, so that it loses however many records hold it.
    placeholder_votes: float = 0.02
    # Trust differs by chance, so equal votes tie from this ratio of their confidences on.
    near_tie: float = 0.8
    # A gap is never ruled out, since a model is not shown that "no value" can be true.
    least_chance_of_gap: float = 0.01

    # Warnings.

    # A source with fewer of its claims upheld may mean something else by the attribute.
    outvoted_share: float = 0.4
    # This many independent votes in a dispute seldom all mean the same wrong thing.
    many_votes: float = 5.5
    # With this many labelled disputes, the labels decide and no warning is needed.
    min_labelled_disputes: int = 10


SETTINGS = RecordSettings()
