from hashlib import md5

import pytest

from stream_fusion.core.errors import FusionError
from stream_fusion.facts.claims import Extraction, Triple
from stream_fusion.formats.files.fact_files import read_claims


def read(tmp_path, *lines):
    path = tmp_path / "run"
    path.write_text("\r\n".join(line.replace("|", "\t") for line in lines))
    return read_claims([path])[0]


@pytest.mark.parametrize(
    "answer",
    [
        'D1|"Big" Al|683-692,700-702|10-15|600-720|0.5',
        'D2:1-90,D1:600-720|"Big" Al|D1:683-692,D2:5-9|0.5',
        'D2:1-90|"Big" Al|PER|D1:683-692|5.0E-1|',
    ],
)
@pytest.mark.parametrize("opening", ["Q1|per:age|run1|NIL", "Q1|per:age|run1|NIL||||", ""])
def test_every_year_reads_alike(tmp_path, opening, answer):
    assert read(tmp_path, opening, f"Q1|per:spouse|run1|{answer}") == [
        Extraction("Q1", "per:spouse", '"Big" Al', None, "run1", 0.5, "D1", 683, 692)
    ]


def test_a_second_query_finds_the_answer_that_it_asks_about(tmp_path):
    ending = md5(bytes(16) + b"Q1:Menlo Park:D1:5-14").hexdigest()[-12:]
    second, _, orphan = read(
        tmp_path,
        f"Q1_{ending}|gpe:residents|run1|D2:1-90|Ada|PER|D2:7-9|0.4",
        "Q1|org:city|run1|D1:1-90|Menlo Park|GPE|D1:5-14|0.9",
        "Q1_0123456789ab|gpe:residents|run1|D2:1-90|Bo|PER|D2:7-9|0.4",
    )
    assert (second.subject, second.via) == ("menlo park", Triple("Q1", "org:city", "Menlo Park"))
    assert orphan.via == Triple("Q1", "unknown", "0123456789ab")


def test_a_line_that_is_cut_short_is_named(tmp_path):
    with pytest.raises(FusionError, match="line 2: This line of a TAC run has 5 columns"):
        read(tmp_path, "Q1|per:age|run1|NIL", "Q1|per:spouse|run1|D1|Al")
