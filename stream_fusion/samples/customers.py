"""Generate customers whose details change over time, as several sources record them."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

from stream_fusion.samples.records import Row


class _Source(NamedTuple):
    coverage: float  # The share of the customers that it has.
    errors: float  # The share of its first values that are wrong.
    follows: float  # The share of real changes that it learns of.
    delay: float  # The most days that it takes to learn of one.


SOURCES = {
    "billing": _Source(0.9, 0.03, 0.95, 1),
    "crm": _Source(0.85, 0.08, 0.75, 10),
    "portal": _Source(0.7, 0.12, 0.55, 15),
    "helpdesk": _Source(0.55, 0.2, 0.4, 25),
}
CHANGING = "email", "phone", "town", "limit"
HISTORY_DAYS = 180  # The generated history has ended by then.
_START = datetime(2025, 1, 1, tzinfo=UTC)
_TOWNS = 80


class Customers:
    """Holds the true values, and every version of every record, as changes are added.

    A new instance has a first load and half a year of ordinary changes. Days count from its start.
    """

    def __init__(self, count: int, seed: int) -> None:
        self.rng = rng = Random(seed)
        self._towns = [self._word().title() for _ in range(_TOWNS)]
        names = "name", "born", *CHANGING
        self.truth = {f"c{n}": {name: self.draw(name) for name in names} for n in range(count)}
        self.current: dict[tuple[str, str], Row] = {}  # By source and cluster id.
        self._edits: list[tuple[float, str, str, Row]] = []
        for cluster_id, true in self.truth.items():
            for name, source in SOURCES.items():
                if rng.random() < source.coverage:
                    wrong = {a: self.draw(a) for a in true if rng.random() < source.errors}
                    self.edit(name, cluster_id, rng.uniform(0, 30), true | wrong)
        for attribute in CHANGING:
            self.change(attribute, 0.2, 30, HISTORY_DAYS - 30)

    def draw(self, attribute: str) -> str:
        """Return a random value of an attribute."""
        rng = self.rng
        match attribute:
            case "name":
                return f"{self._word()} {self._word()}".title()
            case "email":
                return f"{self._word()}.{self._word()}@example.com"
            case "phone":
                return f"+44 20 7{rng.randrange(1000):03} {rng.randrange(10_000):04}"
            case "born":
                return str((_START - timedelta(rng.randrange(7000, 28_000))).date())
            case "town":
                return rng.choice(self._towns)
        return str(rng.randrange(700, 9900, 25))

    def edit(self, source: str, cluster_id: str, day: float, values: Row) -> None:
        """Let a source change some values of one record."""
        self._edits.append((day, source, cluster_id, values))
        self.current[source, cluster_id] = self.current.get((source, cluster_id), {}) | values

    def change(self, attribute: str, share: float, first_day: float, last_day: float) -> None:
        """Really change an attribute of some customers. Each source may learn of it in its time."""
        for cluster_id, true in self.truth.items():
            if self.rng.random() < share:
                true[attribute], day = self.draw(attribute), self.rng.uniform(first_day, last_day)
                for name, source in SOURCES.items():
                    if (name, cluster_id) in self.current and self.rng.random() < source.follows:
                        learnt = day + self.rng.uniform(0, source.delay)
                        self.edit(name, cluster_id, learnt, {attribute: true[attribute]})

    def rewrite(
        self, source: str, share: float, days: tuple[float, float], edit: Callable[[Row], Row]
    ) -> None:
        """Let a source change some records in a period, while the truth stays the same."""
        for (name, cluster_id), values in list(self.current.items()):
            if name == source and self.rng.random() < share:
                day = self.rng.uniform(*days)
                self.edit(name, cluster_id, day, edit(values | {"cluster_id": cluster_id}))

    def rows(self, from_day: float = 0) -> list[Row]:
        """Return each version of each record as a whole row, in order of time."""
        current: dict[tuple[str, str], Row] = {}
        rows = []
        for day, source, name, values in sorted(self._edits, key=lambda edit: edit[:3]):
            current[source, name] = whole = current.get((source, name), {}) | values
            if day >= from_day:
                ids = {"cluster_id": name, "source": source, "record_id": name[1:]}
                rows.append(ids | {"updated_at": time_of(day)} | whole)
        return rows

    def true_rows(self) -> Iterable[Row]:
        return ({"cluster_id": name} | true for name, true in self.truth.items())

    def _word(self) -> str:
        return "".join(self.rng.choices(ascii_lowercase, k=self.rng.randint(4, 8)))


def time_of(day: float) -> str:
    """Return the time that lies this many days after the start of the generated history."""
    return (_START + timedelta(day)).strftime("%Y-%m-%dT%H:%M:%SZ")
