"""For each feature, generated clusters whose truth only that feature can tell.

A case makes one cluster: its rows and the true value of the attribute `a`. A row with the key
`elsewhere` goes to another, unlabelled cluster.
"""

import math
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random


class Chance(Random):
    trust = None  # By source, once agreement has learned it.
    labels = 0

    def word(self, length=7):
        return "".join(self.choices(string.ascii_lowercase, k=length))

    def words(self, count):
        return [self.word() for _ in range(count)]

    def numbers(self, count):
        return self.sample(range(10_000, 99_999), count)

    def typo(self, word):
        return word[:-2] + self.word(2)

    def mostly(self, true, wrong):
        """A few exceptions keep a source or a format from becoming a system of record."""
        self.labels += 1
        return true if self.labels % 25 else wrong

    def gaps(self):
        """Many attributes, of which each record fills other ones."""
        return {name: "x" for name in "jklmnopqrs" if self.random() < 0.5}


@dataclass(frozen=True)
class Case:
    make: Callable
    kind: str = "text"
    given: tuple = ()  # Features that it and each rival may use as well.
    constraints: tuple = ()
    other_kinds: dict = field(default_factory=dict)


CASES, SPELLING_CASES = {}, {}


def case(make=None, into=CASES, **settings):
    def add(make):
        into[make.__name__.removeprefix("spelled_by_")] = Case(make, **settings)

    return add(make) if make else add


def each(*values):
    return [{"a": value} for value in values]


def clearly_best(values, scores, margin):
    """None, which leaves the cluster unlabelled, where two are close."""
    second, first = sorted(scores)[-2:]
    return values[scores.index(first)] if first - second > margin else None


# Features that order rivals alike differ in how much a lead is worth. So in their cases the highest
# value has a bonus, and the truth is whatever has the most of the feature and that bonus together.
WEIGHED = {"kind": "number", "given": ("highest",)}


def with_bonus(values, scores, bonus):
    totals = [
        own + bonus * (value == max(values)) for value, own in zip(values, scores, strict=True)
    ]
    return clearly_best(values, totals, bonus / 8)


# Others only mark the leader. It beats one bonus and loses to two, however large its lead.
OUTWEIGHED = {"given": ("longest", "formats")}


def outweighed(chance, leader, other):
    """The bonuses are for being the longer value, and for being in capitals."""
    longer, upper = chance.randrange(2), chance.randrange(3)
    words = [chance.word(16 + (place == longer)) for place in (0, 1)]
    values = [word.upper() if place == upper else word for place, word in enumerate(words)]
    rows = [{"a": values[place]} | row for place, own in enumerate((leader, other)) for row in own]
    return rows, values[longer == upper == 1]


@case(**WEIGHED)
def vote_share(chance):
    rows, values, _, _ = trusted(chance)
    chance.choice(rows)["b"] = "x"  # Sets that record's vote apart in other features.
    shares = [sum(row["a"] == value for row in rows) / len(rows) for value in values]
    return rows, len(values) > 1 and with_bonus(values, shares, 0.42)


@case(**OUTWEIGHED)
def most_votes(chance):
    few, many = chance.choice([(1, 9), (9, 10)])
    return outweighed(chance, [{}] * many, [{}] * few)


def trusted(chance):
    """Even sources mostly give the first value, and odd ones any."""
    values = chance.sample(range(10**6, 10**6 + 20_000), chance.choice([2, 5]))
    said = {
        f"s{n}": values[0] if n % 2 == 0 and chance.random() < 0.7 else chance.choice(values)
        for n in chance.sample(range(80), chance.choice([4, 5, 20]))
    }
    trust = chance.trust or dict.fromkeys(said, 1)
    sums = [sum(trust[source] for source in said if said[source] == value) for value in values]
    claimed = [(value, own) for value, own in zip(values, sums, strict=True) if own]
    rows = [{"source": source, "a": value} for source, value in said.items()]
    return rows, [value for value, _ in claimed], [own for _, own in claimed], trust


@case(**WEIGHED)
def trusted_votes(chance):
    rows, values, sums, trust = trusted(chance)
    typical = sum(trust.values()) / len(trust)
    return rows, len(values) > 1 and with_bonus(values, sums, 5 * typical)


def dated(chance):
    """Each value is claimed early and late, so that none outdates another."""
    values = chance.numbers(3)
    early = [1000 - round(3 ** chance.uniform(0, 6)) for _ in values]
    late = [3000 - round(3 ** chance.uniform(0, 6)) for _ in values]
    rows = [
        {"a": value, "on_day": day}
        for days in (early, late)
        for value, day in zip(values, days, strict=True)
    ]
    return values, early, late, rows


def lateness(days):
    return [-math.log1p(max(days) - day) for day in days]


@case(**WEIGHED)
def age(chance):
    values, _, late, rows = dated(chance)
    return rows, with_bonus(values, lateness(late), 4.5)


@case(**WEIGHED)
def first_age(chance):
    values, early, _, rows = dated(chance)
    return rows, with_bonus(values, lateness(early), 4.5)


def on_days(*days):
    return [{"on_day": day} for day in days]


@case(**OUTWEIGHED)
def newest(chance):
    return outweighed(chance, on_days(1, 3000), on_days(1, chance.choice([2, 2999])))


@case(**OUTWEIGHED)
def oldest(chance):
    return outweighed(chance, on_days(1, 3000), on_days(chance.choice([2, 2999]), 3000))


@case
def changes(chance):
    true, wrong = chance.words(2)
    return [{"a": true, "on_day": 5, "is_change": True}, {"a": wrong, "on_day": 5}], true


@case(kind="exact")
def format_bigrams(chance):
    true, wrong = (chance.word(size) + "!" * chance.randrange(40) for size in (9, 4))
    return each(true, wrong), true


@case
def formats(chance):
    true, wrong = chance.word().title(), chance.word()
    return each(true, wrong), chance.mostly(true, wrong)


@case
def value_distance(chance):
    """The odd one out. The other attributes have odd ones of their own."""

    def odd_first():
        usual = chance.word(20)
        return [chance.word(20), usual, chance.typo(usual)]

    rows = each(*odd_first())
    for name in "bcd":
        for row, value in zip(chance.sample(rows, 3), odd_first(), strict=True):
            row[name] = value
    return rows, rows[0]["a"]


@case
def record_distance(chance):
    rows, usual = each(*chance.words(3)), {name: chance.word(20) for name in "bcd"}
    for row in rows:
        row |= {b: chance.word(20) if row is rows[0] else chance.typo(usual[b]) for b in usual}
    return rows, rows[0]["a"]


@case(constraints=("not(a = b)",))
def running_value(chance):
    """The agreement's guess, which has the votes and the constraints in one."""
    true, wrong, other = chance.words(3)
    if chance.random() < 0.5:
        return [{"a": value, "b": other} for value in (true, true, wrong)], true
    return [{"a": value, "b": wrong} for value in (true, wrong)], true


@case
def frequency(chance):
    true, wrong = chance.words(2)
    return each(true, wrong) + [{"a": true, "elsewhere": n} for n in range(2)], true


@case
def value(chance):
    true, wrong = chance.choice(["oslo", "alta"]), chance.choice(["moss", "voss"])
    return each(true, wrong), true


@case(kind="number")
def highest(chance):
    values = chance.numbers(3)
    return each(*values), max(values)


@case(kind="number")
def lowest(chance):
    values = chance.numbers(3)
    return each(*values), min(values)


@case(kind="number")
def median(chance):
    values = chance.numbers(5)
    return each(*values), sorted(values)[2]


@case(kind="exact")
def longest(chance):
    length = chance.randint(15, 40)
    true, wrong = ("".join(chance.choices("abc123!?#", k=length + more)) for more in (1, 0))
    return each(true, wrong), true


@case
def co_occurrence(chance):
    """The right `b` comes with the right `a`; the right `c` and `d` come with either."""
    true, wrong = chance.words(2)
    rows = each(true, true, wrong, wrong)
    for name in "bcd":
        right, start = chance.word(), 0 if name == "b" else chance.choice([0, 2])
        for place, row in enumerate(rows):
            row[name] = right if start <= place < start + 2 else chance.word()
    return rows, true


@case
def truth_likeness(chance):
    """The record that spells `b` as the truth does has the right `a`."""
    true, wrong, other = chance.words(3)
    rows = [{"a": true, "b": other.upper()}, {"a": wrong, "b": other}]
    return rows, {"a": chance.mostly(true, wrong), "b": other.upper()}


@case
def record_formats(chance):
    true, wrong, *others = chance.words(6)
    rows = [{"a": true, "b": "-".join(others[:2])}, {"a": wrong, "b": " ".join(others[2:])}]
    return rows, chance.mostly(true, wrong)


@case(constraints=("not(a = b)",))
def cluster_violations(chance):
    true, wrong = chance.words(2)
    return [{"a": value, "b": wrong} for value in (true, wrong)], true


@case(constraints=("b -> a",))
def dataset_violations(chance):
    true, wrong, key, other_key = chance.words(4)
    pairs = [(true, key), (wrong, other_key)] * 2
    elsewhere = [{"a": a, "b": b, "elsewhere": n} for n, (a, b) in enumerate(pairs)]
    return [{"a": true, "b": key}, {"a": wrong, "b": key}, *elsewhere], true


@case
def sources(chance):
    """The source that is right on `a` is neither the best nor the worst on `b`."""
    rows, right = each(*chance.words(5)), chance.word()
    for place, (row, accuracy) in enumerate(zip(rows, (0.6, 1, 1, 0.9, 0.1), strict=True)):
        row |= {"source": f"s{place}", "b": right if chance.random() < accuracy else chance.word()}
    rows[2]["a"] = rows[1]["a"] if chance.random() < 0.4 else rows[2]["a"]
    return rows, {"a": chance.mostly(rows[0], rows[3])["a"], "b": right}


@case(given=("trusted_votes",))
def confusions(chance):
    """Each source takes two of the values for others, always in the same way."""
    colours, true = ["red", "tan", "ash", "sky", "jet", "oak"], chance.randrange(6)
    said = {
        n: (true + 1 + n % 5) % 6 if (true + n) % 6 < 2 else true
        for n in chance.sample(range(9), 3)
    }
    rows = [{"source": f"s{n}", "a": colours[own]} for n, own in said.items()]
    return rows, colours[true]


@case
def system_of_record(chance):
    """No source is named, but one format of `b` marks the records that are always right."""
    true, wrong, *others = chance.words(6)
    rows = [{"a": true, "b": "-".join(others[:2])}, {"a": wrong, "b": " ".join(others[2:])}]
    return [row | chance.gaps() for row in rows], true


@case(kind="number")
def alike_claims(chance):
    (true, *others), step = chance.numbers(4), chance.randint(20, 60)
    return each(true, true - step, true + step, *others), true


@case
def general_claims(chance):
    country, town, other = chance.words(3)
    true, unrelated = f"{town} {country}", " ".join(chance.words(chance.randint(1, 5)))
    rows = each(*[true] * 4, *[country] * chance.randint(3, 6), *[unrelated] * chance.randint(3, 9))
    return [*rows, {"a": f"{other} {country}"}], true


def two_spellings(chance):
    """Of one number, and alike in format."""
    whole = chance.randint(100, 999)
    return chance.sample([f"{whole}.{'0' * zeros}" for zeros in range(1, 9)], 2)


@case(into=SPELLING_CASES, kind="number", given=("format_bigrams",))
def spelled_by_votes(chance):
    """The longer spelling wins, unless the other has well over twice its votes."""
    whole, counts = chance.randint(100, 999), [chance.choice([1, 2, 3, 6, 12, 24]) for _ in "ab"]
    spellings = [f"{whole}.00", f"{whole}.0"]
    rows = each(*[spellings[0]] * counts[0], *[spellings[1]] * counts[1])
    return rows, spellings[counts[1] > 2.5 * counts[0]]


@case(into=SPELLING_CASES, given=("format_bigrams", "formats"))
def spelled_by_most_votes(chance):
    """The leader loses only to a spelling that is both the longer and in capitals."""
    word, counts = chance.word(), chance.choice([(9, 1), (10, 9)])
    longer, upper = chance.choice([0, 1, 1, 2]), chance.choice([0, 1, 1, 2])
    spellings = [
        f"{word}{' ' * (1 + (longer == place))}{word.upper() if upper == place else word}"
        for place in (0, 1)
    ]
    rows = each(*[spellings[0]] * counts[0], *[spellings[1]] * counts[1])
    return rows, spellings[longer == upper == 1]


@case(into=SPELLING_CASES)
def spelled_by_quality(chance):
    true = "".join(word.title() + chance.choice(" -/+") for word in chance.words(7)) + "Ltd"
    return each(true, true.upper()), true


@case(into=SPELLING_CASES, kind="number")
def spelled_by_format_bigrams(chance):
    whole, zeros = chance.randint(1, 10 ** chance.randint(1, 12)), chance.randint(1, 30)
    return each(f"{whole}.{'0' * zeros}", true := f"{whole}.{'0' * (zeros + 1)}"), true


@case(into=SPELLING_CASES)
def spelled_by_formats(chance):
    word = chance.word()
    return each(word.upper(), word), word.upper()


@case(into=SPELLING_CASES, kind="number")
def spelled_by_sources(chance):
    spellings = two_spellings(chance)
    return [{"source": f"s{n}", "a": own} for n, own in enumerate(spellings)], spellings[0]


@case(into=SPELLING_CASES, kind="number")
def spelled_by_system_of_record(chance):
    """The record that is always right on `c` has the truth's spelling of `a`."""
    spellings, words = two_spellings(chance), chance.words(6)
    rows = [
        {"a": spellings[0], "b": "-".join(words[:2]), "c": words[4]},
        {"a": spellings[1], "b": " ".join(words[2:4]), "c": words[5]},
    ]
    return [row | chance.gaps() for row in rows], {"a": spellings[0], "c": words[4]}


@case(into=SPELLING_CASES, kind="number")
def spelled_by_completeness(chance):
    spellings, count = two_spellings(chance), chance.randint(2, 7)
    rows = [
        {"a": own} | dict.fromkeys(chance.sample("jklmnopqrs", filled), "x")
        for own, filled in zip(spellings, (count + 1, count), strict=True)
    ]
    return rows, spellings[0]


@case(into=SPELLING_CASES, kind="number")
def spelled_by_record_formats(chance):
    spellings = two_spellings(chance)
    return [{"a": spellings[0], "b": "x"}, {"a": spellings[1], "c": "x"}], spellings[0]
