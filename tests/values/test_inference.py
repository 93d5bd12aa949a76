from decimal import Decimal
from random import Random
from string import ascii_lowercase

import pytest

from stream_fusion.values.inference import infer_kind, infer_locale
from stream_fusion.values.meaning import Kind

chance = Random(0)
n, pick = chance.randint, chance.choice
TAGS = ["golf", "jazz", "art", "wine", "chess", "tea"]


def word():
    return "".join(chance.choices(ascii_lowercase, k=n(4, 8))).title()


COLUMNS = [
    ("phone", lambda: f"({n(201, 989)}) 555-{n(100, 199):04}"),
    ("phone", lambda: f"0{n(30, 899)} {n(100_000, 9_999_999)}"),
    ("phone", lambda: f"+47 {n(20, 99)} {n(10, 99)} {n(10, 99)} {n(10, 99)}"),
    ("phone", lambda: "0" + " ".join([str(n(1, 7)), *(str(n(10, 99)) for _ in range(4))])),
    ("phone", lambda: f"+4420{n(10**7, 10**8 - 1)}"),
    ("phone", lambda: f"07{n(10**8, 10**9 - 1)}"),
    ("phone", lambda: f"6{n(10, 99)} {n(100, 999)} {n(100, 999)}"),
    ("code", lambda: f"{n(100, 899)}-{n(10, 99)}-{n(1000, 9999)}"),
    ("code", lambda: f"{pick('ABC')}-{n(1, 99)}"),
    ("code", lambda: f"{n(1, 9999):06}"),
    ("code", lambda: f"{n(201, 989)}555{n(100, 199):04}"),
    ("name", lambda: f"{'Dr. ' * (n(1, 25) == 1)}{word()} {word()}"),
    ("auto", lambda: word()[:2].upper()),
    ("email", lambda: f"{word()}@{word()}.example"),
    ("url", lambda: f"{word().lower()}.example"),
    ("url", lambda: f"https://{word()}.example/{word()}"),
    ("auto", lambda: f"{word()}.{word()}".lower()),
    ("boolean", lambda: pick(["ja", "nein"])),
    ("boolean", lambda: pick([0, 1])),
    ("number", lambda: pick([0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2])),
    ("number", lambda: n(1950, 2020)),
    ("number", lambda: n(20, 99) * 1000),
    ("number", lambda: f"{n(0, 99_999) / 100}"),
    ("number", lambda: f"{n(1, 99)}.{n(100, 999)}.{n(100, 999)},{n(0, 99):02} €"),
    ("number", lambda: f"{n(1, 999)} {n(100, 999)}"),
    ("time", lambda: f"{n(1, 28)}.{n(1, 12)}.{n(1950, 2020)}"),
    ("time", lambda: f"{n(1950, 2020)}{n(1, 12):02}{n(1, 28):02}"),
    ("time", lambda: f"{n(1, 28)} de {pick(['marzo', 'julio'])} de {n(1950, 2020)}"),
    ("version", lambda: f"{n(1, 9)}.{n(0, 15)}.{n(0, 30)}"),
    ("version", lambda: f"{n(1, 9)}.{n(0, 24)}"),
    ("postcode", lambda: f"{n(1000, 99_999):05}"),
    ("postcode", lambda: f"{n(1000, 9999)} {word()[:2].upper()}"),
    ("postcode", lambda: f"{pick(['N', 'SW'])}{n(1, 20)} {n(1, 9)}{word()[:2].upper()}"),
    ("street", lambda: f"{word()}{pick(['straße', 'weg', 'ring'])} {n(1, 99)}"),
    ("street", lambda: f"{n(1, 99)} rue {word()}"),
    ("street", lambda: f"Calle {word()} {n(1, 99)}"),
    ("company", lambda: f"{word()} {pick(['GmbH', 'Bau', 'Handel'])}"),
    ("name", lambda: f"{word()} {pick(['', 'A. '])}{word()}"),
    ("proper_name", word),
    ("proper_name", lambda: f"{word()}, {pick(['Texas', 'Ohio'])}"),
    ("list", lambda: chance.sample(TAGS, n(1, 3))),
    ("list", lambda: "; ".join(chance.sample(TAGS, n(1, 3)))),
    ("list", lambda: ",".join(chance.sample(TAGS, n(1, 4)))),
    ("auto", lambda: [n(-90, 90), n(-180, 180)]),
    ("auto", lambda: " ".join(word().lower() for _ in range(9))),
    ("auto", lambda: pick(["Active", "Paused"])),
]


@pytest.mark.parametrize(("kind", "make"), COLUMNS, ids=[kind for kind, _ in COLUMNS])
def test_a_kind_shows_in_the_values_despite_placeholders_and_strays(kind, make):
    chance.seed(0)
    cells = [[make(), pick(["N/A", "-", None]) or make()] for _ in range(300)]
    assert infer_kind([*cells, ["ask Ida"], ["x1"]]).name == kind


def test_names_show_by_coming_in_either_order():
    names = [(word(), word()) for _ in range(50)]
    assert infer_kind([[f"{a} {b}", f"{b} {a}"] for a, b in names]).name == "name"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["13/01/2020", "02/03/2020"], Kind("time", "day_first")),
        (["13/01/2020", "01/13/2020"], Kind("time")),
        (["3 srpnja 2020", "3 listopada 2020"], Kind("time", language="hr")),
        (["1.000", "12,5", 3.5], Kind("number", decimal_mark=",")),
        (["950", *(f"{n}.{n * 7:03}" for n in range(1, 30))], Kind("number", decimal_mark=",")),
        ([f"{n}.{n * 7:03}" for n in range(1, 30)], Kind("number")),
        (["+49 30 901820", "030 901821"], Kind("phone", region="DE")),
        (["+49 30 901820", "+1 212 555 0188"], Kind("phone")),
    ],
)
def test_a_locale_is_taken_only_from_values_that_prove_it(values, kind):
    assert infer_locale(Kind(kind.name), values) == kind


@pytest.mark.parametrize(
    ("wrong", "cell"),
    [
        ("boolean", lambda: [pick("ST")]),
        ("list", lambda: [[n(1, 3) for _ in range(n(2, 5))]]),
        ("name", lambda: [" - ".join(ends := [word(), word()]), " - ".join(reversed(ends))]),
    ],
)
def test_a_kind_that_would_pool_different_values_is_not_inferred(wrong, cell):
    assert infer_kind([cell() for _ in range(200)]).name != wrong


def test_amounts_with_more_digits_than_a_float_holds_are_numbers():
    cells = [[Decimal(f"{37 * number}.123456789012345678")] for number in range(60)]
    assert infer_kind(cells).name == "number"
