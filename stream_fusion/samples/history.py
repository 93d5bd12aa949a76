"""Generate companies with the flaws of business data: moves, placeholders and duplicate rows."""

from collections import defaultdict
from datetime import date, timedelta
from random import Random

from stream_fusion.samples.records import Row, generate_records, new_address

_MOVED_SHARE, _DUPLICATED_SHARE, _TOUCHED_SHARE = 0.15, 0.05, 0.2
# By source: the attribute that its forms demand, what people then type, and how often.
_PLACEHOLDERS = {"billing": ("founded", "01/01/1900", 0.25), "crm": ("employees", "9999", 0.25)}
_INTERNATIONAL_SOURCE = "registry"


def generate_history(clusters: int, seed: int) -> tuple[list[Row], list[Row]]:
    """Return rows and true rows as `generate_records` does, but with `updated_at`.

    Rows with the same source and record id are versions of one record.
    """
    rng = Random(seed)
    clean, truth = generate_records(clusters, seed)
    by_cluster = defaultdict(list)
    for row in clean:
        by_cluster[row["cluster_id"]].append(
            _with_source_quirks(row, rng) | _random_updated_at(2021, rng)
        )
    rows = []
    for true in truth:
        true["phone"] = f"+1 {true['phone']}"
        records = by_cluster[true["cluster_id"]]
        rows += records
        if rng.random() < _MOVED_SHARE:
            true |= (address := new_address(true, rng))
            for place in rng.sample(range(len(records)), rng.randint(1, min(3, len(records)))):
                records[place] = records[place] | address | _random_updated_at(2023, rng)
                rows.append(records[place])
        elif rng.random() < _DUPLICATED_SHARE:
            repeated = rng.choice(records)
            rows += [repeated | {"record_id": f"{repeated['record_id']}-{n}"} for n in range(8)]
        # A nightly job stamps a record, stale or not, and changes nothing in it.
        rows += [
            row | _random_updated_at(2024, rng) for row in records if rng.random() < _TOUCHED_SHARE
        ]
    return rows, truth


def _with_source_quirks(row: Row, rng: Random) -> Row:
    """Return the row with its source's country code or, by chance, its placeholder."""
    if row["source"] == _INTERNATIONAL_SOURCE and row["phone"][:1].isdigit():
        return row | {"phone": f"+1 {row['phone']}"}
    if row["source"] in _PLACEHOLDERS:
        attribute, placeholder, share = _PLACEHOLDERS[row["source"]]
        return row | {attribute: placeholder} if rng.random() < share else row
    return row


def _random_updated_at(year: int, rng: Random) -> Row:
    return {"updated_at": str(date(year, 1, 1) + timedelta(rng.randrange(365)))}
