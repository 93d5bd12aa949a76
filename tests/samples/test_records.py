from stream_fusion import train
from stream_fusion.samples.history import generate_history
from stream_fusion.samples.records import generate_records


def test_a_seed_fixes_the_companies_and_each_has_a_record():
    rows, truth = generate_records(50, seed=0)
    assert (rows, truth) == generate_records(50, seed=0) != generate_records(50, seed=1)
    assert {row["cluster_id"] for row in rows} == {f"c{number}" for number in range(50)}
    assert len({(row["source"], row["record_id"]) for row in rows}) == len(rows)


def test_training_finds_the_troubles_in_the_history_without_labels():
    domains = train(generate_history(600, seed=0)[0]).statistics.domains
    assert {name for name, domain in domains.items() if domain.change_chances} == {"city", "zip"}
    assert {name for name, domain in domains.items() if domain.source_placeholders} == {"employees"}
