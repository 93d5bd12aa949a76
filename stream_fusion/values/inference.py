"""Infers an attribute's kind and locale from its values alone, and never from its name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from stream_fusion.values.addresses import has_postcode_layout, has_street_type
from stream_fusion.values.code_lists import iso_code, likely_kinds
from stream_fusion.values.codes import read_version
from stream_fusion.values.dates import month_languages, proven_date_order, read_time
from stream_fusion.values.folding import fold, words
from stream_fusion.values.identifiers import has_valid_check_digit, is_long_identifier
from stream_fusion.values.internet import read_email, read_url
from stream_fusion.values.kinds import as_json, plain_text, read_boolean
from stream_fusion.values.lists import items_of
from stream_fusion.values.meaning import CLEARED, Kind, Value
from stream_fusion.values.numbers import proven_decimal_mark, read_number
from stream_fusion.values.phones import has_phone_layout, proven_region, read_phone
from stream_fusion.values.placeholders import is_null_word, is_placeholder
from stream_fusion.values.proper_names import has_title_or_initial, split_legal_form
from stream_fusion.values.quantities import dimension_of, read_amount, split_quantity

_NEARLY_ALL, _MOST, _SOME, _A_FEW, _RARE = 0.9, 0.6, 0.1, 0.02, 0.002
_MAX_CONTRARY = 0.01  # Up to this share are typos. More means that the sources differ in locale.
_MIN_DISTINCT = 20  # It takes this many values to conclude anything from a pattern's absence.
_MIN_CHECKED = 3  # Distinct values with a valid check digit.
_MAX_STANDARDS = 4  # Barcodes come in this many lengths.
_MAX_CODE_LETTERS = 4
_MAX_NAME_WORDS = 6
_LONGEST_SEEN = 300
_MOST_LOOKED_UP = 300
_GROUPED_BY_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_NATIONAL = r"0[1-9]\d{8,9}|(?=(?:\d ?){8,10}$)\d{2,5}(?: \d{2,5})+"
_DIRECTED = re.compile(r" (?:-|to|vs?\.?) |[>→]|^\w+[-/]\w+$")

T = TypeVar("T")


class _Sample:
    """Holds the claims of some cells, without placeholders and empty values."""

    def __init__(self, cells: Iterable[list[Value]]) -> None:
        # Most claims repeat another's text, so each text is read once.
        known: dict[str, str | None] = {}

        def real_text(value: Value) -> str | None:
            if type(value) is not str:
                return _as_text(value) if _is_real(value) else None
            if value not in known:
                known[value] = _as_text(value) if _is_real(value) else None
            return known[value]

        read = ([(value, text) for value in cell if (text := real_text(value))] for cell in cells)
        real = list(filter(None, read))
        self.values = [[value for value, _ in cell] for cell in real]
        self.cells = [[text for _, text in cell] for cell in real]
        self.texts = [text for cell in self.cells for text in cell]
        self._counts = Counter(self.texts)

    def share(self, test: Callable[[str], object]) -> float:
        """Return the fraction of the claims that pass the test."""
        return sum(count for text, count in self._counts.items() if test(text)) / len(self.texts)

    def share_read(self, parse: Callable[[str, Kind], object], kind: str) -> float:
        """Return the fraction of the claims that the parser accepts under this kind."""
        return self.share(lambda text: parse(text, Kind(kind)))

    def share_like(self, pattern: str) -> float:
        """Return the fraction of the claims that fully match the regular expression."""
        return self.share(re.compile(pattern).fullmatch)


def infer_kind(cells: Iterable[list[Value]]) -> Kind:
    """Infer an attribute's kind from the claimed values of some of its cells.

    >>> infer_kind([["ida@mail.example", "none"], ["per@mail.example"]]).name
    'email'
    """
    sample = _Sample(cells)
    if not sample.texts:
        return Kind()
    if _holds_sets(sample):
        return Kind("list")
    if sample.share_like(r"(?s)[\[{].*") > _MOST:
        return Kind()
    if _holds_booleans(sample):
        return Kind("boolean")
    if sample.share_read(read_email, "email") > _MOST:
        return Kind("email")
    if _holds_urls(sample):
        return Kind("url")
    found = _kind_of_quantities(sample) or _kind_with_digits(sample) or _kind_of_code_list(sample)
    return found or _kind_of_words(sample)


def infer_locale(kind: Kind, values: Iterable[Value], least: int = 1) -> Kind:
    """Return the kind with each locale setting that at least `least` of the values prove."""
    texts = [_as_text(value) for value in values if isinstance(value, str) and _is_real(value)]
    if kind.name == "time":
        order = _agreed_setting(map(proven_date_order, texts), least, kind.date_order)
        return replace(kind, date_order=order, language=_language(texts) or kind.language)
    if kind.name == "number":
        texts = [(split_quantity(text) or [text])[0] for text in texts] if kind.measure else texts
        mark = _agreed_setting(map(proven_decimal_mark, texts), least, kind.decimal_mark)
        return replace(kind, decimal_mark="," if _points_are_groups(texts) else mark)
    if kind.name == "phone":
        return replace(kind, region=_agreed_setting(map(proven_region, texts), least, kind.region))
    return kind


def _agreed_setting(proofs: Iterable[T | None], least: int, otherwise: T | None) -> T | None:
    """Return the setting on which nearly all the proofs agree, or None if they disagree.

    With fewer than `least` proofs, return `otherwise`.
    """
    counts = Counter(filter(None, proofs))
    if counts.total() < least:
        return otherwise
    [(commonest, count)] = counts.most_common(1)
    return commonest if count >= (1 - _MAX_CONTRARY) * counts.total() else None


def _language(texts: list[str]) -> str | None:
    """Return the non-English language of the month names in most of the texts, or None."""
    counts = Counter(name for text in texts for name in month_languages(text))
    language = min(counts, key=lambda name: (-counts[name], name), default=None)
    return language if language and counts[language] > _MOST * len(texts) else None


def _points_are_groups(texts: list[str]) -> bool:
    """Return whether the points in these numbers separate thousands.

    They do if there are numbers like `950`, `1.200` and `12.500`, but none like `1200`, `1.2` or
    `0.125`.
    """
    numbers = {found[0] for text in texts if (found := re.search(r"\d[\d.,]*", text))}
    grouped = set(filter(_GROUPED_BY_POINT.fullmatch, numbers))
    small = {number for number in numbers if re.fullmatch(r"[1-9]\d\d", number)}
    others = {number for number in numbers - grouped if len(number) > 3}
    is_round = sum(number.endswith("00") for number in grouped) > _MOST * len(grouped)
    return len(grouped) >= _MIN_DISTINCT and not others and bool(small or is_round)


def _kind_of_quantities(sample: _Sample) -> Kind | None:
    """Return a kind with the commonest unit, if the values have one dimension in several forms."""
    if sample.share(split_quantity) <= _SOME or sample.share_like(r"\d+[A-Za-z]") > _MOST:
        return None  # `12A` and `3B` are codes.
    units = Counter(parts[1] for parts in map(split_quantity, sample.texts) if parts)
    if len(units) == 1 and sample.share_read(read_number, "number") <= _A_FEW:
        return None
    unit = min(units, key=lambda unit: (-units[unit], unit))
    # Beside bare numbers, a single letter more often means thousands or is part of a code.
    is_letter = len(unit) == len(units) == 1 and sample.share_like(r".*\d [^\W\d]") <= _A_FEW
    if is_letter or not dimension_of(unit):
        return None
    kind = Kind("number", measure=unit)
    fitting = sample.share(lambda text: split_quantity(text) and read_amount(text, kind))
    is_one_dimension = fitting > _NEARLY_ALL * sample.share(split_quantity)
    is_amounts = sample.share(lambda text: read_amount(text, kind)) > _NEARLY_ALL
    return kind if is_one_dimension and is_amounts else None


def _kind_of_code_list(sample: _Sample) -> Kind | None:
    """Return the kind of a sample of countries, subdivisions or currencies, or None."""
    # Codes of one form need no list, and may well be from another one.
    if max(sample.share_like("[A-Za-z]{2}"), sample.share_like("[A-Za-z]{3}")) > 1 - _A_FEW:
        return None
    for kind in likely_kinds(sample.texts[:_MOST_LOOKED_UP]):
        codes = {text: iso_code(text, kind) for text in set(sample.texts)}
        if sample.share(codes.get) > _NEARLY_ALL and len(set(filter(None, codes.values()))) > 1:
            return kind
    return None


def _kind_with_digits(sample: _Sample) -> Kind | None:
    """Return the kind of a sample whose values mostly have digits, or None if none fits."""
    if sample.share(_has_digit) <= _MOST:
        return None
    times = sample.share_read(read_time, "time")
    # Years and counts since 1970 are times only beside times that are written out.
    if times > _MOST and (sample.share_like(r"\d{4}(\.0)?|\d{10,13}") < _NEARLY_ALL):
        return Kind("version") if _holds_versions(sample, times + _SOME) else Kind("time")
    if _holds_product_codes(sample):
        return Kind("code", zero_padded=_is_zero_padded(sample))
    if _holds_phones(sample):
        return Kind("phone")
    if _holds_versions(sample, _MOST):
        return Kind("version")
    if _holds_postcodes(sample):
        return Kind("postcode")
    if _holds_long_ids(sample) or _holds_codes_among_numbers(sample):
        return Kind("code", zero_padded=_is_zero_padded(sample))
    if sample.share_read(read_number, "number") > _MOST:
        return Kind("number")
    if sample.share(has_street_type) > _SOME * 3:
        return Kind("street")
    is_code = sample.share(lambda text: sum(map(str.isalpha, text)) <= _MAX_CODE_LETTERS) > _MOST
    return Kind("code") if is_code else None


def _kind_of_words(sample: _Sample) -> Kind:
    """Return the kind of a sample of words: a company, a person, another proper name or `auto`."""
    if sample.share(_has_digit) > 1 - _MOST:
        return Kind()
    if sample.share(lambda text: split_legal_form(text)[1]) > _SOME:
        return Kind("company")
    reordered = sum(map(_has_reordering, sample.cells)) / len(sample.cells)
    if reordered > _SOME:
        return Kind("name")
    if len(set(sample.texts)) < _MIN_DISTINCT or sample.share(_is_capitalised) <= _MOST:
        return Kind()
    if sample.share_like("[A-Z]{2}") > _MOST:
        return Kind()  # `NA` is Namibia or North America.
    # Where nearly all values have the shape of a person's name, a rare sign of one is enough.
    has_shape = sample.share_like(r"[^\W\d]{2,}(,?[ '-][^\W\d]+){1,3}") > _NEARLY_ALL
    signs = sample.share(has_title_or_initial) + reordered * has_shape
    return Kind("name" if signs > (_RARE if has_shape else _A_FEW) else "proper_name")


def _holds_booleans(sample: _Sample) -> bool:
    """Return whether the values are booleans, such as yes and no."""
    if sample.share_read(read_boolean, "boolean") <= _NEARLY_ALL or sample.share_like("[2-9]"):
        return False
    # Grades or states such as `S` and `T` are each a yes in some language, but none is a no.
    flags = {text.lower(): read_boolean(text, Kind()) for text in set(sample.texts)}
    answers = {flag.canonical for flag in flags.values() if flag}
    return len(answers) > 1 or sum(len(text) <= 2 for text in flags) < 2


def _holds_sets(sample: _Sample) -> bool:
    """Return whether the values are sets, like tags, and not tuples, like coordinates."""
    lists = [items_of(value, is_delimited=True) for cell in sample.values for value in cell]
    items = [as_json(item) for listed in lists for item in listed]
    lengths = Counter(min(len(listed), 3) for listed in lists)
    if sum(len(set(map(as_json, listed))) < len(listed) for listed in lists) > _SOME * len(lists):
        return False  # Items that repeat so often are a series.
    if sample.share_like(r"(?s)\[.*") > _MOST:
        is_text = sum(item.startswith('"') for item in items) > _MOST * len(items)
        return is_text or max(Counter(map(len, lists)).values()) < _NEARLY_ALL * len(lists)
    if sample.share_like(r"[^a-zA-Z;|]*\d[^a-zA-Z;|]*") > _MOST:
        return False  # These commas belong to numbers.
    several = [listed for listed in lists if len(listed) > 1]
    # Unlike the parts of a name, a date or an address, the same items come first and last.
    firsts, lasts = ({as_json(listed[end]) for listed in several} for end in (0, -1))
    return (
        min(lengths[2], lengths[3]) > _A_FEW * len(lists)
        and len(set(items)) < _SOME * len(items)
        and len(firsts & lasts) > (1 - _MOST) * len(firsts | lasts)
    )


def _holds_urls(sample: _Sample) -> bool:
    """Return whether the values are web addresses."""
    if sample.share_read(read_url, "url") <= _MOST:
        return False
    # Logins such as `ida.moe` look like hosts too, but have no common ending.
    endings = Counter(text.rpartition(".")[2].lower() for text in sample.texts)
    has_common_ending = max(endings.values()) > _SOME * len(sample.texts)
    return has_common_ending or sample.share_read(read_url, "auto") > _A_FEW


def _holds_phones(sample: _Sample) -> bool:
    """Return whether the values are phone numbers."""

    def is_dialled(text: str) -> bool:
        """Return whether the text is laid out as a phone number with a country or area code.

        Tax numbers and the like are grouped too, but have no such code.
        """
        return has_phone_layout(text) and bool(text[0] in "+(0" or proven_region(text))

    if sample.share_read(read_phone, "phone") <= _MOST:
        return False
    # Amounts have no trunk zero, and vary in length.
    lengths = Counter(sum(map(str.isdigit, text)) for text in sample.texts)
    if (
        max(lengths.values()) > _NEARLY_ALL * len(sample.texts)
        and sample.share_like(_NATIONAL) > _NEARLY_ALL
    ):
        return True
    return sample.share(is_dialled) > max(_A_FEW, sample.share(has_phone_layout) / 6)


def _holds_versions(sample: _Sample, least: float) -> bool:
    """Return whether more than the share `least` parse as versions, and they are not amounts."""
    if sample.share_read(read_version, "version") <= least:
        return False
    # An amount has no `v`, and has several points only between groups of three digits.
    if sample.share_like(r"[vV]\d+\.\d.*|(?!\d{1,3}(\.\d{3})+$)\d+\.\d+\.\d.*") > _A_FEW:
        return True
    # Amounts with `.10` beside `.1` would also have `.05`.
    units, tens, teens, hundredths = (
        sample.share_like(rf"\d+\.{end}") for end in ("[1-9]", "[1-9]0", "1[1-9]", r"0\d+")
    )
    return units > _SOME and tens > 0 and teens > _SOME / 2 and not hundredths


def _holds_postcodes(sample: _Sample) -> bool:
    """Return whether the values are postcodes, judging by their layouts or their five digits."""
    laid_out, five_digits = sample.share(has_postcode_layout), sample.share_like(r"\d{5}(\.0)?")
    if laid_out > _A_FEW:
        return laid_out + five_digits > _MOST
    if sample.share_like(r"0\d{4}") > 0:
        return five_digits > _MOST
    # Amounts of five digits are often round, and seldom all of that length.
    is_varied = len(set(sample.texts)) >= _MIN_DISTINCT and sample.share_like(r"\d+0(\.0)?") < _MOST
    return five_digits > 1 - _A_FEW and is_varied


def _holds_long_ids(sample: _Sample) -> bool:
    """Return whether the values are phones, accounts or barcodes as bare digits.

    Amounts of that size are round, or vary in length and seldom reach twelve digits.
    """
    bare = map(_without_hyphens, sample.texts)
    lengths = Counter(len(text) for text in bare if re.fullmatch(r"\d{8,}(?<!000)", text))
    if lengths.total() <= _MOST * len(sample.texts):
        return False
    if sample.share(is_long_identifier) > 0:
        return True
    of_one_length = max((count for length, count in lengths.items() if length > 8), default=0)
    very_long = sum(count for length, count in lengths.items() if length >= 12)
    # Two standards that share a column, as ISBN-10 and ISBN-13 do, leave a gap between them.
    is_gapped = max(lengths) - min(lengths) >= len(lengths) and len(lengths) <= _MAX_STANDARDS
    of_standards = lengths.total() if is_gapped and lengths.total() >= _MIN_DISTINCT else 0
    return max(of_one_length, very_long, of_standards) > _NEARLY_ALL * len(sample.texts)


def _holds_product_codes(sample: _Sample) -> bool:
    """Return whether check digits show barcodes or ISBNs, which could pass for phones."""
    if sample.share_like(r"\d{9}[xX]") > _A_FEW:
        return True
    # One number in ten passes by chance, so a few values prove nothing.
    valid = {text for text in sample.texts if has_valid_check_digit(_without_hyphens(text))}
    return len(valid) >= _MIN_CHECKED and sample.share(valid.__contains__) > _MOST


def _without_hyphens(text: str) -> str:
    """Remove the hyphens between groups of digits, but not a minus sign."""
    return text[:1] + text[1:].replace("-", "")


def _holds_codes_among_numbers(sample: _Sample) -> bool:
    """Return whether so many values have a leading zero or a letter that all must be codes."""
    if _is_zero_padded(sample):
        return True
    codes = sample.share_like(r"0\d+|[A-Z]{1,4}-?\d+[A-Z]?|\d+[A-Z]")
    return codes > _SOME / 2 and codes + sample.share_like(r"[1-9]\d*") > _NEARLY_ALL


def _is_zero_padded(sample: _Sample) -> bool:
    """Return whether the values are padded with leading zeros to one width."""
    if sample.share_like(r"0\d+") <= _A_FEW:
        return False
    digits = [text for text in sample.texts if text.isdigit()]
    [(width, _)] = Counter(len(text) for text in digits if text[0] == "0").most_common(1)
    strays = sum(len(text) > width or (text[0] == "0" and len(text) != width) for text in digits)
    return len(digits) > _MOST * len(sample.texts) and strays <= _A_FEW * len(digits)


def _has_reordering(cell: list[str]) -> bool:
    """Return whether two spellings have the same words in another order.

    Routes and pairs do not count, because their order matters.
    """
    spellings = {words(fold(text)) for text in cell if not _DIRECTED.search(text)}
    return len({tuple(sorted(spelling)) for spelling in spellings}) < len(spellings)


def _is_capitalised(text: str) -> bool:
    """Return whether the text is short, and neither its first nor last word is lowercase."""
    parts = text.split()
    return len(parts) <= _MAX_NAME_WORDS and not (parts[0].islower() or parts[-1].islower())


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _as_text(value: Value) -> str:
    return plain_text(value)[:_LONGEST_SEEN]


def _is_real(value: Value) -> bool:
    """Return whether the value is neither empty, nor cleared, nor a placeholder."""
    text = _as_text(value)
    folded = fold(text)
    return value not in (CLEARED, [], {}) and not (
        is_placeholder(text, folded) or is_null_word(folded)
    )
