"""Generated companies with the troubles of business data: moves, dummies and duplicate rows."""

from collections import defaultdict
from datetime import date, timedelta
from random import Random

from stream_fusion.samples.records import Row, generate_records, new_address

_MOVED_SHARE, _DUPLICATED_SHARE, _TOUCHED_SHARE = 0.15, 0.05, 0.2
# By source: the attribute that its forms demand, what people then type, and how often.
_DUMMIES = {"billing": ("founded", "01/01/1900", 0.25), "crm": ("employees", "9999", 0.25)}
_INTERNATIONAL_SOURCE = "registry"


def generate_history(clusters: int, seed: int) -> tuple[list[Row], list[Row]]:
    """As `generate_records`, with `updated_at`. Rows with one source and id are versions."""
    chance = Random(seed)
    clean, truth = generate_records(clusters, seed)
    by_cluster = defaultdict(list)
    for row in clean:
        by_cluster[row["cluster_id"]].append(_with_habits(row, chance) | _time(2021, chance))
    rows = []
    for true in truth:
        true["phone"] = f"+1 {true['phone']}"
        records = by_cluster[true["cluster_id"]]
        rows += records
        if chance.random() < _MOVED_SHARE:
            true |= (address := new_address(true, chance))
            for place in chance.sample(
                range(len(records)), chance.randint(1, min(3, len(records)))
            ):
                records[place] = records[place] | address | _time(2023, chance)
                rows.append(records[place])
        elif chance.random() < _DUPLICATED_SHARE:
            repeated = chance.choice(records)
            rows += [repeated | {"record_id": f"{repeated['record_id']}-{n}"} for n in range(8)]
        # A nightly job stamps a record, stale or not, and changes nothing in it.
        rows += [row | _time(2024, chance) for row in records if chance.random() < _TOUCHED_SHARE]
    return rows, truth


def _with_habits(row: Row, chance: Random) -> Row:
    if row["source"] == _INTERNATIONAL_SOURCE and row["phone"][:1].isdigit():
        return row | {"phone": f"+1 {row['phone']}"}
    if row["source"] in _DUMMIES:
        attribute, dummy, share = _DUMMIES[row["source"]]
        return row | {attribute: dummy} if chance.random() < share else row
    return row


def _time(year: int, chance: Random) -> Row:
    return {"updated_at": str(date(year, 1, 1) + timedelta(chance.randrange(365)))}
