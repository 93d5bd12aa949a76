"""However subjects are split and extractions ordered, the result is the same to the last bit."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion.facts.claims import Extraction, Label, Triple
from stream_fusion.facts.table import FactTable
from stream_fusion.facts.tally import Tally
from tests.support.fact_claims import generated

SUBJECTS = st.sampled_from(["c0", "c1", "x", "two words"])
RELATIONS = st.sampled_from(["headquartered_in", "Headquartered_in ", "makes", "was made in"])
OBJECTS = st.sampled_from(
    [
        "Oslo",
        "oslo",
        "OSLO ",
        "Oslo Sentrum",
        "Oslo.",
        "?",
        "Å",
        "1950",
        "1 May 1950",
        "1951-05-01",
        "May 1",
    ]
)
CLAIM = SUBJECTS, RELATIONS, OBJECTS, st.none() | st.builds(Triple, SUBJECTS, RELATIONS, OBJECTS)
EXTRACTIONS = st.builds(
    Extraction,
    *CLAIM,
    st.sampled_from(["e1", "e2", "e3", "new", "newer"]),
    st.none() | st.floats(0, 1) | st.floats(-1e299, 1e299),
    st.sampled_from([None, "d1", "d2"]),
    st.none() | st.integers(0, 2),
)


@settings(max_examples=30)
@given(
    st.lists(EXTRACTIONS, max_size=40),
    st.lists(st.builds(Label, *CLAIM, st.booleans()), max_size=10),
    st.integers(1, 12),
    st.integers(),
)
def test_any_split_and_order_equal_the_whole(fuser, extractions, labels, parts, seed):
    random, (sample, known) = Random(seed), generated(12, extractors=9)
    extractions, labels = extractions + sample, labels + known[::9]
    whole = fuser.tally(extractions, labels)
    consensus = fuser.solve(whole)
    expected = fuser.fuse(extractions, labels)
    unrounded = probabilities(fuser, extractions, consensus)

    part_of = {claim.root: random.randrange(parts) for claim in extractions + labels}
    shuffled = random.sample(extractions, len(extractions))  # Of labels, the last stands.
    chunks = [
        [
            [claim for claim in claims if part_of[claim.root] == part]
            for claims in (shuffled, labels)
        ]
        for part in range(parts)
    ]
    assert Tally.total(fuser.tally(*chunk) for chunk in chunks) == whole
    verdicts = [verdict for chunk in chunks for verdict in fuser.decide(*chunk, consensus)]
    assert sorted(verdicts, key=lambda verdict: verdict.root) == expected
    for own, _ in chunks:
        assert not own or probabilities(fuser, own, consensus).items() <= unrounded.items()


def probabilities(fuser, extractions, consensus):
    table = FactTable(extractions, [], fuser.schema)
    return dict(zip(table.keys, fuser.probability(table, consensus).tolist(), strict=True))
