"""All the ties of an entity go to one record, and each source wins its share of entities."""

from collections import Counter
from random import Random
from string import ascii_lowercase

import pytest

from stream_fusion import Fuser, fuse, load_model, train
from stream_fusion.core.config import Config
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.formats.tables.json_rows import InMemoryRows
from tests.support.stream import Stream

A = {"first": "Ida", "last": "Moe", "amount": "37", "unit": "kg"}
B = {"first": "Moe", "last": "Ida", "amount": "37000", "unit": "g"}
C = {"first": "Per", "last": "Lund", "amount": "81", "unit": "lb"}
ENTITIES = 300


def rows_of(*records):
    """Each entity gets these records, which are pairs of a source and values."""
    return [
        {"cluster_id": f"c{entity}", "source": source, "record_id": f"{entity}-{number}", **values}
        for entity in range(ENTITIES)
        for number, (source, values) in enumerate(records)
    ]


def winners(fused, *records):
    """Return how many entities each record has won. An entity that mixes records is an error."""
    won = Counter(records.index(entity.values) for entity in fused)
    return [won[number] for number in range(len(records))]


@pytest.mark.parametrize("sources", ["ab", "aa", [None, None]])
@pytest.mark.parametrize(
    "config",
    [
        None,
        {"attributes": {"first": {"rule": "longest"}, "unit": {"rule": "most_frequent"}}},
        {"groups": {"name": ["first", "last"], "weight": ["amount", "unit"]}},
        {"groups": {"name": {"attributes": ["first", "last"], "follow": "first"}}},
    ],
)
def test_two_records_are_never_mixed(sources, config):
    fused = fuse(rows_of(*zip(sources, [A, B], strict=True)), config=config)
    assert min(winners(fused, A, B)) > 0.4 * ENTITIES


def test_more_rows_earn_a_source_no_more_ties():
    fused = fuse(rows_of(*[("a", A)] * 5, ("b", B), ("c", C)))
    assert min(winners(fused, A, B, C)) > 0.25 * ENTITIES


def test_a_record_that_can_win_every_tie_beats_one_with_gaps():
    fused = fuse(rows_of(("a", A), ("b", B), ("c", {"first": "Per", "amount": "81"})))
    assert min(winners(fused, A, B)) > 0.4 * ENTITIES


def test_a_record_that_a_rule_excludes_does_not_take_the_other_ties():
    config = {"attributes": {"unit": {"rule": "prefer", "values": ["kg", "g"]}}}
    config["attributes"]["first"] = {"rule": "longest"}
    short = C | {"first": "Al"}
    fused = fuse(rows_of(("a", A | {"unit": "g"}), ("b", B), ("c", short)), config=config)
    assert min(winners(fused, A | {"unit": "g"}, B)) > 0.4 * ENTITIES


@pytest.mark.parametrize("sources", ["ab", "abcd"])
def test_a_model_that_trusts_sources_about_equally_does_not_mix_them(sources):
    chance, rows = Random(0), []

    def word():
        return "".join(chance.choices(ascii_lowercase, k=6)).title()

    for entity in range(2000):
        truth = {name: word() for name in A}
        for source in sources:
            said = {name: word() if chance.random() < 0.2 else truth[name] for name in A}
            rows.append({"cluster_id": entity, "source": source, **said})
    a, b = ({name: word() for name in A} for _ in range(2))
    fused = fuse(rows_of(("a", a), ("b", b)), train(rows))
    assert sum(winners(fused, a, b)) == ENTITIES
    for evidence in fused[0].evidence.values():
        assert evidence.confidence >= evidence.alternatives[0].confidence


def test_ties_in_the_named_and_the_other_attributes_of_a_sparse_file_go_to_one_record():
    rows = rows_of(("a", A), ("b", B), ("c", {"first": "Per"}))
    for row in rows:
        for name in row.keys() & {"last", "amount", "unit"}:
            row[f"{name} {row['cluster_id']}"] = row.pop(name)
    config = {"attributes": {"first": {"kind": "text"}}}
    fused = fuse(rows, config=config)
    assert {tuple(entity.values.values()) for entity in fused} == {
        ("37", "Ida", "Moe", "kg"),
        ("37000", "Moe", "Ida", "g"),
    }
    first = next(entity for entity in fused if entity.cluster_id == "c0")
    assert Fuser(config=config).fuse_entity("c0", rows[:3]) == first


@pytest.mark.parametrize("model", [None, "models/records"])
def test_the_stream_breaks_ties_as_files_do(model):
    model = model and load_model(model)
    rows = rows_of(("a", A), ("b", B), ("b", C), ("c", {"first": "Per"}))[:200]
    changes = list(read_records(InMemoryRows("rows", rows), Config()))
    stream = Stream(model).send(*changes[::2]).send(*changes[1::2])
    assert stream.values() == {entity.cluster_id: entity.values for entity in fuse(rows, model)}
