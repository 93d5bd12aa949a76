"""The records that the benchmarks run on: generated customers, or a file that the user names."""

import csv
import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import stream_fusion
from benchmarks.rig import items_of
from stream_fusion.samples.customers import HISTORY_DAYS, Customers, time_of

_TRAINED_CUSTOMERS = 5000
_LABELLED_CUSTOMERS = 250


@dataclass
class Input:
    """A CSV file of records, and the folder of a model for them."""

    records: Path
    model: Path

    @classmethod
    def generated(cls, folder, customers):
        """Each customer has about three records. The model has learnt from other customers."""
        rows = current_rows(Customers(customers, seed=2))
        with (folder / "customers.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        others = Customers(_TRAINED_CUSTOMERS, seed=1)
        truth = list(others.true_rows())[:_LABELLED_CUSTOMERS]
        stream_fusion.save_model(stream_fusion.train(others.rows(), truth), folder / "model")
        return cls(folder / "customers.csv", folder / "model")

    @cached_property
    def items(self):
        return items_of(self.records)

    def shuffled(self):
        return random.Random(0).sample(self.items, len(self.items))


def current_rows(customers):
    """Return the last version of each record, in order of customer."""
    last = {(row["cluster_id"], row["source"]): row for row in customers.rows()}
    return [last[key] for key in sorted(last)]


def updates_of(items, count, seed=0):
    """Return updates to random records, each with one value that another record has."""
    chance, updates = random.Random(seed), []
    for number, item in enumerate(chance.choices(items, k=count)):
        changed = dict([chance.choice(list(chance.choice(items)["values"].items()))])
        when = {"updated_at": time_of(HISTORY_DAYS + seed + (number + 1) / count)}
        updates.append(item | {"values": item["values"] | changed} | when)
    return updates
