import csv
import json
import re
from pathlib import Path

import pytest

from stream_fusion.cli.main import main
from stream_fusion.facts import fitting
from stream_fusion.facts.settings import FactSettings
from stream_fusion.samples.facts import generate_facts


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "SETTINGS", FactSettings(trees=5))
    facts, labels = generate_facts(20, 5, seed=0)
    for name, rows in {"a": facts[:200], "b": facts[200:], "labels": labels}.items():
        write(f"{name}.jsonl", rows)
    (tmp_path / "single.txt").write_text("# One each\nHeadquartered_in\n\nfounded_in\n")


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def run(command):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    return stopped.value.code


def test_train_fuse_and_evaluate(tmp_path, capsys):
    given = "a.jsonl b.jsonl --labels labels.jsonl"
    assert run(f"train-facts {given} --single-valued single.txt --out model") == 0
    report = capsys.readouterr().err
    for method in "consensus", "classifier":
        assert re.search(
            rf"{method}: +Brier.* precision 0.9.*\n.* Maximization added [-+]0\.\d{{3}}", report
        )
    assert re.search("uses the method (consensus|classifier), whose Brier score is lower", report)

    assert run("fuse-facts a.jsonl b.jsonl --model model --out out.jsonl") == 0
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert len(lines) == len((tmp_path / "labels.jsonl").read_text().splitlines())
    assert (
        " ".join(lines[0])
        == "subject relation object probability accepted extractors spellings sources sources_total"
    )
    seats = [x["subject"] for x in lines if x["accepted"] and x["relation"] == "headquartered_in"]
    assert len(seats) == len(set(seats)) > 15

    assert run(f"evaluate-facts {given} --model model") == 0
    table = capsys.readouterr().out
    for method in (
        "best extractor",
        "best vote",
        "stacking: SVM",
        "consensus",
        "classifier",
        "default",
    ):
        assert method in table

    write("new.jsonl", [{"extractor": "\x1b[2J", "subject": "s", "relation": "r", "object": "o"}])
    assert run("fuse-facts new.jsonl --model model --out out.jsonl") == 0
    assert r"no history of '\x1b[2J'" in capsys.readouterr().err


def test_second_steps_keep_their_first_and_formulas_stay_text(tmp_path):
    first = {"subject": "c", "relation": "in", "object": "Oslo"}
    second = {"subject": "Oslo", "relation": "sums", "object": "=1+1", "via": first}
    write("two.jsonl", [{"extractor": "e", **fact} for fact in (first, second)])
    assert (
        run("fuse-facts two.jsonl --out out.jsonl") == run("fuse-facts two.jsonl --out o.csv") == 0
    )
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[1])["via"] == first
    _, row = csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    assert (row["object"], row["accepted"], row["via_object"]) == ("'=1+1", "true", "Oslo")


def test_training_without_labels_says_so(capsys):
    assert run("train-facts a.jsonl --out model") == 0
    assert "consensus alone" in capsys.readouterr().err
    assert run("fuse-facts a.jsonl --model model --out out.jsonl") == 0
    assert "not calibrated" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train-facts a.jsonl --labels other.jsonl --out model", "no label is for an extracted"),
        ("train-facts labels.jsonl --out model", "found no extraction"),
        ("fuse-facts a.jsonl --model nowhere --out out.jsonl", "model folder is missing"),
        ("fuse-facts a.jsonl b.jsonl --out b.jsonl", "also an input"),
        ("evaluate-facts a.jsonl", "--labels"),
        ("fuse-facts a.jsonl --config kind.toml --out out.jsonl", "facts.kinds.r: 'firm' is no"),
        ("fuse-facts a.jsonl --config method.toml --out out.jsonl", "Did you mean 'consensus'"),
    ],
)
def test_mistakes_get_a_message(command, message):
    write("other.jsonl", [{"subject": "C0", "relation": "r", "object": "o", "correct": True}])
    Path("kind.toml").write_text('facts.kinds.r = "firm"')
    Path("method.toml").write_text('facts.method = "concensus"')
    assert message in run(command)


def lines_of(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def answer(name, **answers):
    """By the start of the subject."""
    rows = [
        row | {"correct": answers.get(row["subject"].strip("'=")[0], "")} for row in rows_of(name)
    ]
    with Path(name).open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *map(dict.values, rows)])


@pytest.fixture
def cited():
    first = {"subject": "c", "relation": "founded", "object": "2015-10-02"}
    write(
        "cited.jsonl",
        [
            first | {"extractor": "e1", "doc": "d1", "start": 83, "end": 93},
            first | {"extractor": "e2", "object": "2 Oct 2015", "doc": "d2"},
            first | {"extractor": "e3"},
            first | {"extractor": "e3", "subject": "=lone", "object": "00501"},
            *(first | {"extractor": e, "subject": "step", "via": first} for e in ("e1", "e2")),
        ],
    )
    Path("records.csv").write_text("cluster_id,name\nc,Oak\n")


def test_verdicts_fused_records_and_explain_cite_the_sources(cited, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    sources = [
        {"extractor": "e1", "doc": "d1", "start": 83, "end": 93},
        {"extractor": "e2", "doc": "d2", "start": None, "end": None},
        {"extractor": "e3", "doc": None, "start": None, "end": None},
    ]
    expected = {"spellings": ["2 Oct 2015"], "sources": sources, "sources_total": 3}
    assert run("fuse-facts cited.jsonl --out out.jsonl") == 0
    assert lines_of("out.jsonl")[1].items() >= expected.items()
    assert run("fuse-facts cited.jsonl --out out.csv") == 0
    assert json.loads(rows_of("out.csv")[1]["sources"]) == sources
    assert run("fuse records.csv --facts cited.jsonl --out fused.jsonl") == 0
    assert lines_of("fused.jsonl")[0]["facts"]["founded"][0].items() >= expected.items()
    assert run("explain c records.csv --facts cited.jsonl") == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("e1: d1 83-93", "e2: d2", 'or "2 Oct 2015"'))


def test_a_stewards_answers_on_verdicts_become_labels(cited):
    assert run("fuse-facts cited.jsonl --out out.jsonl") == 0
    assert run("review out.jsonl --out sheet.csv") == run("review out.jsonl --out sheet.csv") == 0
    rows = rows_of("sheet.csv")
    assert [row["subject"] for row in rows] == ["step", "c", "'=lone"]
    assert rows[1]["sources"] == "e1: d1 83-93 | e2: d2 | e3"
    assert (rows[2]["verdict"], rows[2]["object"]) == ("rejected", "'00501")

    answer("sheet.csv", l="Yes", s="no")
    assert "no blank sheet" in run("review out.jsonl --out sheet.csv")
    for given in "--labels sheet.csv", "sheet.csv":
        assert run(f"fuse-facts cited.jsonl {given} --out out.jsonl") == 0
        verdicts = [(line["probability"], line["accepted"]) for line in lines_of("out.jsonl")]
        assert (verdicts[0], verdicts[2]) == ((1, True), (0, False))
    assert run("review out.jsonl --out next.csv") == 0
    assert [row["subject"] for row in rows_of("next.csv")] == ["c"]


def test_review_lists_the_facts_of_fused_records(cited, capsys):
    assert run("fuse records.csv --facts cited.jsonl --out fused.jsonl") == 0
    assert run("review fused.jsonl --out sheet.csv") == 0
    assert "--facts lists" in capsys.readouterr().err
    assert run("review fused.jsonl --facts --attribute other --out sheet.csv") == 0
    assert rows_of("sheet.csv") == []
    assert run("review fused.jsonl --facts --limit 1 --out sheet.csv") == 0
    answer("sheet.csv", s="0")
    assert run("fuse-facts cited.jsonl --labels sheet.csv --out out.jsonl") == 0
    assert [line["subject"] for line in lines_of("out.jsonl") if line["accepted"]] == ["c"]


@pytest.mark.parametrize(
    "command",
    [
        "fuse-facts read.csv gone.csv --out out.jsonl",
        "train-facts read.csv gone.csv --labels labels.jsonl --out model",
        "fuse records.jsonl --facts read.csv --facts gone.csv --out out.jsonl",
    ],
)
def test_unused_columns_and_retractions_that_match_nothing_are_reported(command, capsys):
    write("records.jsonl", [{"cluster_id": "c", "x": 1}])
    rows = "".join(f"e,c,likes,{said},{doc},1\n" for said, doc in [("Oak", "d1"), ("Elm", "d2")])
    Path("read.csv").write_text(f"extractor,subject,relation,object,doc,confidance\n{rows}")
    Path("gone.csv").write_text("extractor,doc,deleted\ne,d1,true\ne,d3,true\nf,d2,true\n")
    run(command)
    told = capsys.readouterr().err
    assert "read.csv: these columns are not used: 'confidance'." in told
    assert "Retractions that match no fact or label: 2." in told
    if "out.jsonl" in command:
        assert ["Oak" in (text := Path("out.jsonl").read_text()), "Elm" in text] == [False, True]


@pytest.mark.parametrize(
    ("golden", "rows"), [("", 2), ("[golden]", 1), ("[golden]\nfacts_only = true", 2)]
)
def test_a_table_has_the_golden_topics_rows_if_there_is_one(golden, rows, capsys):
    write("records.jsonl", [{"cluster_id": "c", "x": 1}])
    write("f.jsonl", [{"extractor": "e", "subject": "d", "relation": "r", "object": "o"}])
    Path("config.toml").write_text(golden)
    run("fuse records.jsonl --facts f.jsonl --config config.toml --out out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == 1 + rows
    assert "Subjects that have facts and no record: 1." in capsys.readouterr().err


@pytest.mark.parametrize("command", ["fuse-facts", "fuse records.jsonl --facts"])
def test_a_note_names_respelled_extractors_and_none_a_renamed_relation(command, capsys):
    write("records.jsonl", [{"cluster_id": "c", "x": 1}])
    fact = {"subject": "c", "relation": "boss", "object": "Ida"}
    write("f.jsonl", [fact | {"extractor": name} for name in ("large", "Large")])
    Path("config.toml").write_text(
        "[facts]\nrenamed_relations = { boss = 'ceo' }\nattributes = { ceo = 'ceo' }"
    )
    assert run(f"{command} f.jsonl --config config.toml --out out.jsonl") == 0
    told = capsys.readouterr().err
    assert "'Large' and 'large' look like one extractor." in told
    assert "no fact's relation" not in told


def test_the_manuals_example_gives_the_row_that_it_shows():
    page = (Path(__file__).parents[2] / "docs/how-to/facts.md").read_text()
    blocks = re.findall(r"```\w+\n(.*?)```", page[page.index("## From an extractor") :], re.S)
    *inputs, command, golden = blocks[:5]
    for name, text in zip(["records.csv", "facts.csv", "config.toml"], inputs, strict=True):
        Path(name).write_text(text)
    run(command := command.removeprefix("stream-fusion"))
    assert Path("golden.csv").read_text("utf-8-sig") == golden
    run(command.replace("golden.csv", "fused.jsonl"))
    evidence = json.loads(Path("fused.jsonl").read_text().splitlines()[0])["evidence"]["ceo"]
    dates = {other["value"]: other["as_of"] for other in evidence["alternatives"]}
    assert dates["Ida Moe"] == "2021-05-01"
