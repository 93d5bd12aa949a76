"""Identifiers that are written in digits keep every character in typed output."""

from pathlib import Path
from random import Random

import openpyxl
import pyarrow.parquet as pq
import pytest

import stream_fusion
from stream_fusion.cli.main import main
from stream_fusion.core.config import Config
from stream_fusion.fusion.flat_rows import FlatRows
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.values.identifiers import has_valid_check_digit
from stream_fusion.values.inference import infer_kind

chance = Random(0)


def digits(*lengths, first="123456789"):
    return chance.choice(first) + "".join(
        chance.choices("0123456789", k=chance.choice(lengths) - 1)
    )


def checked(body):
    return next(body + last for last in "0123456789X" if has_valid_check_digit(body + last))


IDENTIFIERS = {
    "barcodes with some zeros": lambda: digits(12, 13, first="0123456789"),
    "barcodes with rare zeros": lambda: digits(11, 12, 13, first="0" + "123456789" * 9),
    "barcodes without zeros": lambda: digits(12, 13),
    "barcodes as JSON numbers": lambda: int(digits(12, 13, 14)),
    "short barcodes": lambda: checked(digits(7)),
    "barcodes of all lengths": lambda: digits(8, 12, 13, 14),
    "ISBNs that start with a zero": lambda: checked("0" + digits(8)),
    "ISBNs of both lengths": lambda: chance.choice([checked(digits(9)), "978" + digits(10)]),
    "ISBNs with hyphens": lambda: f"0-{digits(3)}-{digits(5)}-{chance.choice('0123456789X')}",
    "ISBNs with some hyphens": lambda: "978" + chance.choice(["", "", "", "-"]) + digits(10),
    "accounts too long for a float": lambda: digits(9, 10, 11, 17, 18),
    "short codes with zeros": lambda: digits(3, 4, 6, first="0123"),
    "house numbers": lambda: digits(1, 2, 3) + chance.choice(["", "", "", "", "A", "B"]),
    "part numbers": lambda: chance.choice(["", "", "", "K", "AB-"]) + digits(3, 4),
    "durations": lambda: f"{chance.randint(2, 12)}:{chance.randint(0, 59):02}",
}


def rows_of(values):
    return [
        {"cluster_id": f"c{number:03}", "source": source, "code": value}
        for number, value in enumerate(values)
        for source in "ab"
    ]


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_frames_and_golden_rows_keep_every_character(name):
    chance.seed(0)
    values = [IDENTIFIERS[name]() for _ in range(200)]
    model = stream_fusion.train(rows := rows_of(values))
    fuser = stream_fusion.Fuser(model)
    fused, golden = fuser.fuse(rows), FlatRows(Fuser(model, Config()), Config(), model.attributes)
    assert [golden.row(record)[1] for record in fused] == list(map(str, values))
    assert fuser.to_frame(fused, "polars")["code"].to_list() == list(map(str, values))


@pytest.mark.parametrize(
    "amount",
    [
        lambda: int(10 ** chance.uniform(7, 12)),
        lambda: chance.randint(10**7, 10**8),
        lambda: chance.randint(10**6, 10**8) * 10**6,
        lambda: f"{chance.randint(0, 999)}.{chance.randint(0, 99):02}",
    ],
)
def test_amounts_stay_numbers(amount):
    chance.seed(0)
    assert infer_kind([[amount()] for _ in range(300)]).name == "number"


def test_a_file_keeps_identifiers_in_a_column_that_the_model_took_for_numbers(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = stream_fusion.train(rows_of(range(1, 900, 7)))
    stream_fusion.save_model(model, "model")
    values = ["036000291452", "080442957X", "4006381333931", "12345678901234567891"]
    lines = (f"c{number},{value}\n" for number, value in enumerate(values))
    Path("r.csv").write_text("cluster_id,Code\n" + "".join(lines))
    for out in "out.parquet", "out.xlsx":
        with pytest.raises(SystemExit, match="0"):
            main(["fuse", "r.csv", "--model", "model", "--out", out])
    assert pq.read_table("out.parquet")["code"].to_pylist() == values
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["B"]][1:] == values
    fuser = stream_fusion.Fuser(model)
    assert fuser.to_frame(fuser.fuse("r.csv"))["code"].tolist() == values
