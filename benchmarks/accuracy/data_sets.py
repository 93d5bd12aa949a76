"""Finds the labelled data sets in a folder, and reads the settings that say how to score them."""

import csv
import random
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from benchmarks.accuracy.matchers import Matcher
from stream_fusion import FusionError

Kind = Literal["records", "facts"]
Row = dict[str, str]

PUBLIC_SETTINGS = Path(__file__).with_name("public.toml")
SETTINGS_FILE = "accuracy.toml"
_FILES: dict[Kind, tuple[str, str]] = {
    "records": ("records.csv", "truth.csv"),
    "facts": ("facts.csv", "labels.csv"),
}


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """How one data set is scored. docs/explanation/accuracy.md describes the fields."""

    title: str | None = None
    label_shares: tuple[Annotated[float, Meta(ge=0, lt=1)], ...] = (0.2, 0.0)
    splits_per_seed: Annotated[int, Meta(ge=1)] = 1
    # These apply to records.
    also_without_sources: bool = False
    unknown_truth: tuple[str, ...] = ()
    match: Matcher = Matcher()
    match_attribute: dict[str, Matcher] = {}
    match_for_confidence: Matcher | None = None
    # These apply to facts.
    single_valued: tuple[str, ...] = ()
    also_trained_on: str | None = None


@dataclass(frozen=True)
class DataSet:
    """A folder that holds claims and their labels."""

    kind: Kind
    folder: Path
    settings: Settings

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        return self.settings.title or self.name

    @property
    def claims_file(self) -> Path:
        return self.folder / _FILES[self.kind][0]

    @property
    def labels_file(self) -> Path:
        return self.folder / _FILES[self.kind][1]


def find_data_sets(root: Path, settings_file: Path | None = None) -> list[DataSet]:
    """Return the data sets at any depth, in the order of the settings and then by path."""
    if settings_file is None:
        settings_file = root / SETTINGS_FILE if (root / SETTINGS_FILE).exists() else PUBLIC_SETTINGS
    try:
        settings = msgspec.toml.decode(settings_file.read_bytes(), type=dict[str, Settings])
    except (OSError, msgspec.DecodeError) as error:
        raise FusionError(f"Cannot read the settings in {settings_file}: {error}") from error
    found = [
        DataSet(kind, path.parent, settings.get(path.parent.name, Settings()))
        for kind, (claims, labels) in _FILES.items()
        for path in sorted(root.resolve().rglob(claims))
        if path.with_name(labels).exists()
    ]
    if not found:
        raise FusionError(
            f"Found no data set in {root}. A data set is a folder with records.csv and "
            "truth.csv, or with facts.csv and labels.csv."
        )
    position = {name: number for number, name in enumerate(settings)}
    return sorted(found, key=lambda data_set: position.get(data_set.name, len(position)))


def read_rows(path: Path, required: Iterable[str]) -> list[Row]:
    """Read a CSV file, and check that it has the required columns."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, restval="")
        if missing := [name for name in required if name not in (reader.fieldnames or ())]:
            raise FusionError(f"{path} has no column {missing[0]}.")
        return list(reader)


def sample_for_training(ids: Iterable[str], share: float, seed: int) -> set[str]:
    """Draw the ids whose labels are given to training. The rest are held out."""
    distinct = sorted(set(ids))
    return set(random.Random(seed).sample(distinct, round(share * len(distinct))))
