import gzip
from collections import Counter
from json import dumps
from random import Random

import pytest

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.facts.claims import Extraction, Label, Triple
from stream_fusion.formats.files import fact_files, plain_facts
from stream_fusion.formats.files.fact_files import read_claims

HEADER = "extractor,subject,relation,object,confidence,doc,start,end\n"
FOUND = Extraction("c3", "founded_by", "Ada", None, "e1", 0.8, "d1", 1683, 1692)


@pytest.fixture
def file(tmp_path):
    def write(text, name="facts.csv"):
        path = tmp_path / name
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", HEADER + "e1,c3,founded_by,Ada,0.8,d1,1683,1692"),
        ("a.csv.gz", HEADER + 'e1,c3,founded_by, Ada ,80%,d1,1683.0,"1,692"\n,,,,,,,\n'),
        (
            "a.csv",
            f"\ufeffMay\n{HEADER.upper().replace(',', ';')}e1;c3;founded_by;Ada;0,8;d1;1683;1692",
        ),
        (
            "a.jsonl",
            '{"extractor": "e1", "subject": "c3", "relation": "founded_by", "object": "Ada",'
            ' "confidence": 0.8, "doc": "d1", "start": 1683, "end": 1692}',
        ),
    ],
)
def test_files_as_they_are_saved_read_alike(file, name, text):
    assert read_claims([file(text, name)]) == ([FOUND], [])


@pytest.mark.parametrize(("cell", "confidence"), [("", None), ("NaN", None), ("-12.5", -12.5)])
def test_confidence_may_be_missing_or_negative(file, cell, confidence):
    [extraction], _ = read_claims([file(f"{HEADER}e1,c3,r,o,{cell}")])
    assert extraction.confidence == confidence


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "e1,c3,r,o,high", "line 2: confidence must be a number"),
        (HEADER + "e1,c3,r,o,inf", "line 2: confidence must be a number"),
        (HEADER + "e1,c3,r,o,1,d,1.5", "line 2: start must be an integer"),
        (HEADER + "e1,c3,r,o\n,c3,r,o", "line 3: extractor is missing"),
        ("subject,relation,object,correct\nc3,r,o,maybe", "line 2: correct must be"),
        ("extractor,subject,relation,object,via\ne,s,r,o,Oslo", "line 2: via must be"),
        ("extractor\tentity\trelation\tobject\tdoc\tstart\tconfidence\n", "no header"),
    ],
)
def test_a_bad_row_is_named(file, text, message):
    with pytest.raises(FusionError, match=message):
        read_claims([file(text)])


def test_a_later_file_retracts_from_an_earlier_one(file):
    first = file(HEADER + "e1,c3,r,kept\ne1,c3,r,kept\ne1,c3,r,Gone,1,d1\ne1,c3,r,gone,1,d2")
    second = file("extractor,subject,relation,object,deleted\ne1,c3,R,GONE,yes", "later.csv")
    assert [each.object for each in read_claims([first, second])[0]] == ["kept"]


def test_the_first_step_comes_in_columns_or_as_json(file):
    start = "extractor,subject,relation,object,"
    columns = file(start + "via_subject,via_relation,via_object\ne,Oslo,r,o,c3,in,Oslo")
    json = '"{""subject"": ""c3"", ""relation"": ""in"", ""object"": ""Oslo""}"'
    [extraction], _ = read_claims([columns, file(f"{start}via\ne,Oslo,r,o,{json}", "b.csv")])
    assert extraction.via == Triple("c3", "in", "Oslo")


def test_a_judged_extraction_is_also_a_label_and_a_blank_is_unknown(file):
    path = file("extractor,subject,relation,object,correct\ne,s,r,a,TRUE\ne,s,r,b,0.0\ne,s,r,c,")
    labels = [Label("s", "r", "a", None, True), Label("s", "r", "b", None, False)]
    extractions, found = read_claims([path])
    assert (len(extractions), found) == (3, labels)
    assert read_claims([], [path]) == ([], labels)
    with pytest.raises(FusionError, match="found no label"):
        read_claims([], [file("subject,relation,object,correct\ns,r,o,")])


def test_reading_by_column_agrees_with_applying_each_row(file, monkeypatch):
    monkeypatch.setattr(plain_facts, "CHUNK_ROWS", 50)
    monkeypatch.setattr(plain_facts, "_ROWS_AT_ONCE", 50)
    chance = Random(0)
    cells = "ab", "st", "rR", ["o", "O", "'=p"], ["", "80%"], ["", "d"], ["", "7"]
    times = "", "2020-01-02", "2021-01-02T03:00Z"
    # The first chunks are plain, and the later ones have retractions and spelled dates.
    plain = [[*map(chance.choice, (*cells, times)), ""] for _ in range(120)]
    later = [
        [*map(chance.choice, (*cells, [*times, "13/1/2020"], ["yes", "", "", ""]))]
        for _ in range(40)
    ]
    header = "extractor,subject,relation,object,confidence,doc,start,updated_at,deleted"
    for rows in plain[:20], plain, plain + later:
        path = file("\n".join([header, *map(",".join, rows)]))
        expected = live_claims(fact_files.read_facts(path))[0]
        assert 0 < len(expected) < len(rows)
        items = [{n: c for n, c in zip(header.split(","), row, strict=True) if c} for row in rows]
        as_json = file("\n".join(map(dumps, items)).replace("'=", "="), "facts.jsonl")
        for source in path, as_json:
            assert Counter(read_claims([source])[0]) == Counter(expected)
