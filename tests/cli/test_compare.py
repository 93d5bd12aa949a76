from pathlib import Path

from tests.support.command_files import lines_of, rows_of

RECORDS = """\
cluster_id,source,city,note
a,crm,Oslo,x
a,erp,Oslo,
a,web,[b]Bergen,
b,crm,Bath,
b,erp,Bath,
b,web,BATH,
c,crm,York,
d,leads,Hull,
"""
NEW = """
attributes.CITY = { rule = "source_priority", sources = ["web"] }
attributes.note.ignore = true
sources.leads.ignore = true
"""


def test_compare_counts_and_shows_what_a_config_would_change(run):
    Path("r.csv").write_text(RECORDS)
    Path("new.toml").write_text(NEW)
    printed = run("compare r.csv --new-config new.toml --out changes.csv")
    assert "3 of 4 entities would change (75.0%)." in printed
    assert printed.count("would be published as") == 1
    assert "'city' would be published as 'CITY'" in printed
    assert "a: Oslo (62%, crm, erp) -> [b]Bergen (31%, web)" in printed
    table = [
        line.split()[:6] for line in printed.splitlines() if line.startswith(("  CITY", "  note"))
    ]
    assert table == [["CITY", "4", "1", "1", "0", "1"], ["note", "1", "0", "0", "0", "1"]]
    found = [
        (r["cluster_id"], r["change"], r["old_value"], r["new_value"])
        for r in rows_of("changes.csv")
    ]
    assert found == [
        ("a", "changed", "Oslo", "[b]Bergen"),
        ("a", "removed", "x", ""),
        ("b", "respelled", "Bath", "BATH"),
        ("d", "removed", "Hull", ""),
    ]
    assert "0 of 3 entities" in run("compare r.csv --config new.toml --new-config new.toml")
    assert "Say what to try" in run("compare r.csv", fails=True)


def test_compare_lists_just_the_cells_in_which_two_runs_of_fuse_differ(run):
    models = Path(__file__).parents[2] / "models"
    run("sample s --companies 40")
    inputs = "s/records.csv --facts s/facts.csv"
    run(f"fuse {inputs} --out old.jsonl")
    run(f"fuse {inputs} --model {models}/records --fact-model {models}/facts --out new.jsonl")
    tried = f"--new-model {models}/records --new-fact-model {models}/facts"
    run(f"compare {inputs} {tried} --out d.jsonl")

    def cells(name):
        found = set()
        for line in lines_of(name):
            found |= {(line["cluster_id"], *cell) for cell in line["values"].items()}
            found |= {
                (line["cluster_id"], r, f["object"])
                for r, own in line["facts"].items()
                for f in own
            }
        return found

    def listed(side):
        rows = (row for row in lines_of("d.jsonl") if row[side] is not None)
        return {
            (row["cluster_id"], row.get("attribute") or row["relation"], row[side]) for row in rows
        }

    assert listed("old_value") == cells("old.jsonl") - cells("new.jsonl")
    assert listed("new_value") == cells("new.jsonl") - cells("old.jsonl")
    assert {"relation" in row for row in lines_of("d.jsonl")} == {True, False}
