"""A small records file, and readers for the files that commands write."""

import csv
import json
from pathlib import Path

RECORDS = """\
cluster_id,source,record_id,city,note
c2,crm,1,Oslo,=1+1
c2,erp,1,OSLO,
c2,web,1,Bergen,
c1,crm,2,Bath,"[bold]x\x1b[2J"
c1,web,2,York,
"""


def lines_of(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def rows_of(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(name, *typed):
    rows = [row | cells for row, cells in zip(rows_of(name), typed, strict=False)]
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *map(dict.values, rows)])
