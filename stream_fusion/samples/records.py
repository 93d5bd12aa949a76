"""Generated companies, as six imperfect sources would report them."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

Row = dict[str, str]

_NAME_PARTS = [
    words.split()
    for words in (
        "Al Bel Cor Dyn Ever Fal Gran Hel Iron Jun Kel Lum Mar Nor Or Pin Quar Red Sol Ver",
        "a brook con dale field gate ion ix line mont ova point stone tek vale wick",
        "Foods Freight Labs Media Metals Motors Optics Systems Textiles Timber",
    )
]
_ZIP_OF_CITY = {
    "Austin": "787",
    "Boston": "021",
    "Chicago": "606",
    "Denver": "802",
    "Miami": "331",
    "Newark": "071",
    "Portland": "972",
    "Seattle": "981",
}


@dataclass(frozen=True)
class _Source:
    name: str
    coverage: float
    error_rate: float
    date_format: str
    phone_format: str
    case: Callable[[str], str] = str
    copies: str | None = None


_SOURCES = (
    _Source("registry", 0.7, 0.03, "%Y-%m-%d", "{}-555-{}"),
    _Source("crm", 0.85, 0.12, "%b %d, %Y", "({}) 555-{}"),
    _Source("billing", 0.7, 0.2, "%m/%d/%Y", "{}555{}", str.upper),
    _Source("web", 0.95, 0.35, "%d %B %Y", "{} 555 {}"),
    _Source("directory", 0.85, 0.04, "%d %B %Y", "{} 555 {}", copies="web"),
    _Source("leads", 0.8, 0.06, "%Y/%m/%d", "{}-555-{}", str.lower, copies="web"),
)
_BLANK_RATE = 0.06
_PLACEHOLDER_RATE = 0.02


def generate_records(clusters: int, seed: int) -> tuple[list[Row], list[Row]]:
    """The sources' rows and the true rows. Two sources copy a third, mistakes included.

    >>> rows, truth = generate_records(2, seed=0)
    >>> list(truth[0])
    ['cluster_id', 'company', 'city', 'zip', 'phone', 'founded', 'employees']
    """
    chance = random.Random(seed)
    rows, truth = [], []
    for number in range(clusters):
        cluster = {"cluster_id": f"c{number}"}
        company = _company(chance)
        truth.append(cluster | _spelled(company, _SOURCES[0]))
        covering = [source for source in _SOURCES if chance.random() < source.coverage]
        beliefs: dict[str | None, Row] = {None: company}
        for source in _SOURCES:
            beliefs[source.name] = _mistaken(beliefs[source.copies], source.error_rate, chance)
        for source in covering or _SOURCES[:1]:
            values = _with_gaps(_spelled(beliefs[source.name], source), chance)
            rows.append(cluster | {"source": source.name, "record_id": str(number)} | values)
    return rows, truth


def new_address(company: Row, chance: random.Random) -> Row:
    while (other := _company(chance))["city"] == company["city"]:
        pass
    return {"city": other["city"], "zip": other["zip"]}


def _company(chance: random.Random) -> Row:
    city = chance.choice(list(_ZIP_OF_CITY))
    return {
        "company": "{}{} {}".format(*map(chance.choice, _NAME_PARTS)),
        "city": city,
        "zip": f"{_ZIP_OF_CITY[city]}{chance.randrange(1, 20):02}",
        "phone": f"{chance.randrange(201, 990)} {chance.randrange(100, 200):04}",
        "founded": str(date(1950, 1, 1) + timedelta(chance.randrange(26_000))),
        "employees": str(int(10 ** chance.uniform(0.7, 4.3))),
    }


def _mistaken(company: Row, error_rate: float, chance: random.Random) -> Row:
    wrong = [attribute for attribute in company if chance.random() < error_rate]
    if not wrong:
        return company
    name = company["company"]
    lost = chance.randrange(1, len(name))
    other = _company(chance) | {"company": name[:lost] + name[lost + 1 :]}
    return company | {attribute: other[attribute] for attribute in wrong}


def _spelled(company: Row, source: _Source) -> Row:
    return company | {
        "company": source.case(company["company"]),
        "city": source.case(company["city"]),
        "phone": source.phone_format.format(*company["phone"].split()),
        "founded": date.fromisoformat(company["founded"]).strftime(source.date_format),
    }


def _with_gaps(values: Row, chance: random.Random) -> Row:
    for attribute in values:
        if (draw := chance.random()) < _BLANK_RATE + _PLACEHOLDER_RATE:
            values[attribute] = "" if draw < _BLANK_RATE else "N/A"
    return values
