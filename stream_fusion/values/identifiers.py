"""Recognizes standard identifiers, such as barcodes, ISBNs and DOIs."""

import re
from decimal import Decimal

from stream_fusion.values.folding import words
from stream_fusion.values.meaning import Meaning, Value

_GTIN_OR_ISBN = re.compile(r"[0-9]{8}|[0-9]{12,14}|[0-9]{9}[0-9xX]")
_ZERO_OR_CHECK_LETTER = re.compile(r"0[0-9]{7,}|[0-9]{7,}[A-Za-z]")
_REGISTRANT = re.compile(r"10\.[0-9]{4}[0-9.]{0,20}/")  # Only text with this needs idutils.
_MANY_DIGITS = re.compile(r"[0-9]{16,}")


def has_valid_check_digit(text: str) -> bool:
    """Return whether the text is a valid GTIN (EAN, UPC or ISBN-13) or ISBN-10.

    >>> [has_valid_check_digit(text) for text in ("036000291452", "080442957X", "036000291453")]
    [True, True, False]
    """
    if not _GTIN_OR_ISBN.fullmatch(text):
        return False
    from stdnum import ean, isbn

    return bool((isbn if len(text) == 10 else ean).is_valid(text))


def isbn_10_of(text: str) -> str | None:
    """Return the older form of a valid ISBN-13, or None if the text has none.

    >>> isbn_10_of("978-0-8044-2957-3")
    '080442957X'
    """
    digits = text.replace("-", "").replace(" ", "") if text.startswith("978") else ""
    if len(digits) != 13 or not has_valid_check_digit(digits):
        return None
    from stdnum import isbn

    return str(isbn.to_isbn10(digits))


def read_doi(text: str) -> Meaning | None:
    """Parse a DOI, which may be bare, labelled or a link, or return None. Case does not count.

    >>> read_doi("https://doi.org/10.1000/ABC").canonical, read_doi("10.5/12")
    ('10.1000/abc', None)
    """
    if not _REGISTRANT.search(text):
        return None
    from idutils import is_doi, normalize_doi

    if not is_doi(text):
        return None
    doi = normalize_doi(text).lower()
    return Meaning(doi, (), words(doi), quality=-(len(doi) < len(text)))


def is_long_identifier(value: Value) -> bool:
    """Return whether the value is a long run of digits of which a float would lose a character.

    >>> [is_long_identifier(value) for value in ("036000291452", "080442957X", 2**60, 10**18, "07")]
    [True, True, True, False, False]
    """
    text = str(value) if type(value) is int else value
    if not isinstance(text, str):
        return False
    if _MANY_DIGITS.fullmatch(text) and Decimal(repr(float(text))) != Decimal(text):
        return True
    return bool(_ZERO_OR_CHECK_LETTER.fullmatch(text))
