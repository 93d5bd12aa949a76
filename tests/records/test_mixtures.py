"""Attributes that differ together are not published in a combination that no record has."""

from random import Random

import pytest

from stream_fusion import fuse, train
from stream_fusion.records.model import RecordModel
from tests.support.feature_cases import Chance

MIXED = [*[("Oak Road", "1001")] * 2, ("Oak Road", None)]
MIXED += [(street, "2002") for street in ("Elm Way", "Ash Lane", "Fir Close")]


@pytest.fixture(scope="module")
def model():
    """Some records have another address, and some have the wrong colour."""
    chance, rows = Chance(0), []

    def address():
        return {"street": f"{chance.word()} Road", "zip": str(chance.randint(1000, 9999))}

    for cluster in range(200):
        true, colour = address(), chance.word()
        for source in "abc":
            said = true if chance.random() < 0.8 else address()
            colours = {"colour": colour if chance.random() < 0.8 else chance.word()}
            rows.append({"cluster_id": cluster, "source": source} | said | colours)
    return train(rows)


def fused(model, said, config=None):
    rows = [
        {"cluster_id": "c", "source": f"s{place}", "street": street, "zip": zip}
        for place, (street, zip) in enumerate(said)
    ]
    [record] = fuse(rows, model=model, config=config)
    return record


def test_a_mixture_gives_way_to_one_record(model):
    assert RecordModel.unpack(*model.pack()).groups == (("street", "zip"),)
    record = fused(model, MIXED)
    assert record.values == {"street": "Oak Road", "zip": "1001"}
    evidence = record.evidence["zip"]
    assert evidence.confidence == evidence.alternatives[0].confidence < 0.5


@pytest.mark.parametrize("settings", [{"independent": True}, {"rule": "most_frequent"}])
def test_the_config_takes_an_attribute_out(model, settings):
    record = fused(model, MIXED, {"attributes": {"ZIP": settings}})
    assert record.values == {"street": "Oak Road", "zip": "2002"}


def test_a_winner_that_only_incomplete_records_have_stays(model):
    record = fused(model, [("Oak Road", None), ("Oak Road", None), ("Elm Way", "2002")])
    assert record.values == {"street": "Oak Road", "zip": "2002"}


def test_amounts_are_not_scaled_where_another_attribute_states_their_unit():
    rows = [
        {"cluster_id": cluster, "source": source, "size": kilos * factor, "unit": unit}
        for cluster, kilos in enumerate(Random(0).sample(range(2, 900), 100))
        for source, factor, unit in (("a", 1, "kg"), ("b", 1, "kg"), ("c", 1000, "g"))
    ]
    assert not train(rows).statistics.domains["size"].conventions
    bare = [row | {"unit": None} for row in rows]
    assert train(bare).statistics.domains["size"].conventions["c"].scale == 0.001
