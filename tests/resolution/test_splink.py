"""Real Splink, twice, on generated companies. `make test-splink` installs it and runs this."""

import csv
from collections import defaultdict

import pyarrow
import pytest
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

from stream_fusion import fuse
from stream_fusion.samples.records import generate_records
from tests.support.kafka.harness import eventually

pytestmark = pytest.mark.splink

ATTRIBUTES = "company", "city", "zip", "phone", "founded", "employees"
NEW_SOURCE = "billing"  # Splink names a cluster after its first record, and this sorts first.


def resolve(rows, threshold, path):
    """Writes Splink's own output, and returns its clusters by label."""
    database, tables = DuckDBAPI(), defaultdict(list)
    for row in rows:
        cells = {name: row[name].lower() for name in ATTRIBUTES}
        cells["phone"] = "".join(filter(str.isdigit, cells["phone"]))
        known = {name: None if cell in ("", "n/a") else cell for name, cell in cells.items()}
        tables[row["source"]].append({"unique_id": row["record_id"]} | known)
    settings = SettingsCreator(
        link_type="link_only",
        comparisons=[
            compare.LevenshteinAtThresholds("company", 1),
            *map(compare.ExactMatch, ("zip", "phone", "employees")),
        ],
        blocking_rules_to_generate_predictions=list(map(block_on, ("company", "phone", "zip"))),
    )
    inputs = [
        database.register(pyarrow.Table.from_pylist(table), dataset_display_name=source)
        for source, table in tables.items()
    ]
    linker = Linker(inputs, settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match([block_on("phone")], recall=0.6)
    linker.training.estimate_u_using_random_sampling(1e6, seed=1)
    for column in "phone", "company":
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(column))
    pairs = linker.inference.predict()
    linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, threshold).to_csv(str(path))
    clusters = defaultdict(set)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            clusters[row["cluster_id"]].add((row["source_dataset"], row["unique_id"]))
    return {label: frozenset(records) for label, records in clusters.items()}


def save_values(rows, path):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["source", "record_id", *ATTRIBUTES], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def entities(service, clusters):
    """The fused records, once they are these clusters."""

    def check():
        live = {name: fused for name, fused in service.fused().items() if fused}
        assert set(map(members, live.values())) == set(clusters.values())
        assert len(live) == len(clusters)
        return live

    return eventually(check)


def members(fused):
    return frozenset((each["source"], each["record_id"]) for each in fused["members"])


def marks(fused):
    """The entities whose override and facts it shows."""
    return fused["values"].get("note"), {fact["object"] for fact in fused["facts"].get("was", ())}


def test_entities_that_keep_their_records_keep_their_id_overrides_and_facts(service, tmp_path):
    rows, _ = generate_records(400, seed=3)
    early = [row for row in rows if row["source"] != NEW_SOURCE]
    service.worker().ready()
    first = resolve(early, 0.99, tmp_path / "first.csv")
    service.run("send", save_values(early, tmp_path / "values.csv"), "--unclustered")
    service.run("send-clusters", tmp_path / "first.csv")
    before = entities(service, first)
    overrides = [{"cluster_id": name, "attribute": "note", "value": name} for name in before]
    claims = [{"subject": name, "relation": "was", "object": name} for name in before]
    facts = [claim | more for claim in claims for more in ({"extractor": "e"}, {"correct": True})]
    service.produce("overrides", overrides)
    service.produce("facts", facts)
    eventually(lambda: all(marks(f) == (n, {n}) for n, f in entities(service, first).items()))
    previous = fuse(tmp_path / "values.csv", clusters=tmp_path / "first.csv", previous=[])

    second = resolve(rows, 0.9, tmp_path / "second.csv")
    service.run("send", save_values(rows, tmp_path / "values.csv"), "--unclustered")
    print(service.run("send-clusters", tmp_path / "second.csv").stdout)
    assert "Sent 0 changes" in service.run("send-clusters", tmp_path / "second.csv").stderr

    old_part = {
        label: frozenset(record for record in records if record[0] != NEW_SOURCE)
        for label, records in second.items()
    }
    label_of = {records: label for label, records in old_part.items()}
    kept = {name: label_of[own] for name, f in before.items() if (own := members(f)) in label_of}
    renamed = [label for label in kept.values() if first.get(label) != old_part[label]]
    print(f"Of {len(before)} entities, {len(kept)} kept their records; {len(renamed)} renamed.")
    assert len(before) > len(kept) > len(renamed) > len(kept) / 4

    def check():
        after = entities(service, second)
        for name, label in kept.items():
            assert (members(after[name]), marks(after[name])) == (second[label], (name, {name}))
        merged = {
            old: name for name, fused in after.items() for old in fused.get("merged_from", ())
        }
        assert merged.keys() == before.keys() - after.keys() != set()
        assert all(old in marks(after[name])[1] for old, name in merged.items())
        return after

    after = eventually(check)
    given = {"clusters": tmp_path / "second.csv", "overrides": overrides, "facts": facts}
    on_files = fuse(tmp_path / "values.csv", previous=previous, **given)
    assert {each.cluster_id: each.merged_from or None for each in on_files} == {
        name: fused.get("merged_from") for name, fused in after.items()
    }
    assert all(
        each.values["note"] == each.cluster_id for each in on_files if each.cluster_id in kept
    )

    third = resolve(rows, 0.9999, tmp_path / "third.csv")  # A stricter run splits entities.
    print(said := service.run("send-clusters", tmp_path / "third.csv", "--force").stdout)
    assert "Splits: 0." not in said

    def check_splits():
        last = entities(service, third)
        new_entities = [members(last[name]) for name in last.keys() - before.keys() - after.keys()]
        for name, fused in after.items():
            # The id goes back to records that it had at first, or else stays with a part that is
            # no smaller than any that got a new id.
            part = members(last[name]) & members(fused)
            is_back = name in before and part & members(before[name])
            assert is_back or len(part) >= max(len(new & members(fused)) for new in new_entities)
        for name in before:  # A merged id that returns takes its facts with it.
            owners = [
                f for f in last.values() if name in (f["cluster_id"], *f.get("merged_from", ()))
            ]
            assert [f for f in last.values() if name in marks(f)[1]] == owners != []
        for name in kept:  # Its override is where most of the records are that it was made on.
            made_on = members(before[name])
            holders = [f for f in last.values() if 2 * len(members(f) & made_on) > len(made_on)]
            assert [f for f in last.values() if marks(f)[0] == name] == holders

    eventually(check_splits)
