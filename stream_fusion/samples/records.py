"""Generate companies, as six imperfect sources would report them."""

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
    """Describes how complete and accurate a source is, how it formats, and which it copies."""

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
    """Return the sources' rows and the true rows. Two sources copy a third, errors included.

    >>> rows, truth = generate_records(2, seed=0)
    >>> list(truth[0])
    ['cluster_id', 'company', 'city', 'zip', 'phone', 'founded', 'employees']
    """
    rng = random.Random(seed)
    rows, truth = [], []
    for number in range(clusters):
        cluster = {"cluster_id": f"c{number}"}
        company = _random_company(rng)
        truth.append(cluster | _in_source_format(company, _SOURCES[0]))
        covering = [source for source in _SOURCES if rng.random() < source.coverage]
        beliefs: dict[str | None, Row] = {None: company}
        for source in _SOURCES:
            beliefs[source.name] = _with_errors(beliefs[source.copies], source.error_rate, rng)
        for source in covering or _SOURCES[:1]:
            values = _with_gaps(_in_source_format(beliefs[source.name], source), rng)
            rows.append(cluster | {"source": source.name, "record_id": str(number)} | values)
    return rows, truth


def new_address(company: Row, rng: random.Random) -> Row:
    """Return a random city and zip code, in a different city than the company's."""
    while (other := _random_company(rng))["city"] == company["city"]:
        pass
    return {"city": other["city"], "zip": other["zip"]}


def _random_company(rng: random.Random) -> Row:
    """Generate the true values of one company."""
    city = rng.choice(list(_ZIP_OF_CITY))
    return {
        "company": "{}{} {}".format(*map(rng.choice, _NAME_PARTS)),
        "city": city,
        "zip": f"{_ZIP_OF_CITY[city]}{rng.randrange(1, 20):02}",
        "phone": f"{rng.randrange(201, 990)} {rng.randrange(100, 200):04}",
        "founded": str(date(1950, 1, 1) + timedelta(rng.randrange(26_000))),
        "employees": str(int(10 ** rng.uniform(0.7, 4.3))),
    }


def _with_errors(company: Row, error_rate: float, rng: random.Random) -> Row:
    """Return the company with each attribute made wrong at this rate. A name loses a letter."""
    wrong = [attribute for attribute in company if rng.random() < error_rate]
    if not wrong:
        return company
    name = company["company"]
    lost = rng.randrange(1, len(name))
    other = _random_company(rng) | {"company": name[:lost] + name[lost + 1 :]}
    return company | {attribute: other[attribute] for attribute in wrong}


def _in_source_format(company: Row, source: _Source) -> Row:
    """Return the company in the source's letter case, phone format and date format."""
    return company | {
        "company": source.case(company["company"]),
        "city": source.case(company["city"]),
        "phone": source.phone_format.format(*company["phone"].split()),
        "founded": date.fromisoformat(company["founded"]).strftime(source.date_format),
    }


def _with_gaps(values: Row, rng: random.Random) -> Row:
    """Replace a few of the values with blanks or "N/A", in place, and return them."""
    for attribute in values:
        if (draw := rng.random()) < _BLANK_RATE + _PLACEHOLDER_RATE:
            values[attribute] = "" if draw < _BLANK_RATE else "N/A"
    return values
