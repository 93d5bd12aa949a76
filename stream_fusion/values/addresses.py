"""Street addresses and postcodes."""

import re

from msgspec.structs import replace

from stream_fusion.values.codes import read_code
from stream_fusion.values.folding import (
    DOTTED_LETTERS,
    case_quality,
    fold,
    spelled_out,
    unaccented,
    words,
)
from stream_fusion.values.meaning import Kind, Meaning


def _short_forms(table: str) -> dict[str, str]:
    """Each group is a short form, then the longer ones."""
    groups = [group.split() for group in table.split(",")]
    return {form: group[0] for group in groups for form in group}


_STREET_TYPES = _short_forms(
    "st street str strasse straat saint, rd road, av ave avenue avenida avda, dr drive doctor, "
    "bd blvd boulevard bvd bulevar, ln lane, ct court, pl place platz, plz plaza, sq square, "
    "ter terr terrace, hwy highway, pkwy parkway, cir circle, cres crescent, trl trail, wy way, "
    "expy expressway, aly alley, rte route, r rue rua, ch chem chemin, imp impasse, "
    "c cl calle carrer close, ctra carretera, pso paseo, via, vle viale, pza piazza, cso corso, "
    "ul ulica, al allee aleja, weg, gasse, laan, gt gate gata gatan, vn vei veien vej vagen, katu"
)
_OTHER_WORDS = _short_forms(
    "n north, s south, e east, w west, ne northeast, nw northwest, se southeast, sw southwest, "
    "mt mount, ft fort, 1 first, 2 second, 3 third, 4 fourth, 5 fifth, 6 sixth, 7 seventh, "
    "8 eighth, 9 ninth, 10 tenth, fl floor, bldg building"
)
_SHORT = _STREET_TYPES | _OTHER_WORDS
_COMPOUND = re.compile(
    r"(?<=[a-z]{2})(strasse|str|straat|platz|weg|gasse|allee|laan|gata|gatan|veien|vej|vagen|katu)\b"
)
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_UNIT_WORD = r"\b(?:apt|apartment|unit|suite|ste|flat)\b\.? ?#?"
_UNIT = re.compile(rf"(?<=.)(?:{_UNIT_WORD}|#) ?(\w*\d[\w-]*|\w)$|^{_UNIT_WORD} ?(\w+), ")
_NUMBER_SIGN = re.compile(r"\b(?:n[º°o]|nr)\.? ?(?=\d)")
_HYPHEN_BESIDE_LETTER = re.compile(r"(?<!\d)-|-(?!\d)")
# Between digits, a mark is part of the house number: 1-23 is not 12-3.
_TOKEN = re.compile(r"(?:(?<!\S)-)?\d+(?:[-/.]\d+)*|[^\W\d_]+|[^\w\s.,;/-]|-$")

_ZIP_PLUS_FOUR = re.compile(r"(\d{3,5})[- ](\d{4})|(\d{5})(\d{4})")
_WITH_COUNTRY = re.compile(r"([A-Za-z]{1,2})-(\d{4,5}(?: ?[A-Za-z]{2})?)")
_GROUPED = re.compile(r"\d\d[,.]\d{3}(-\d{3})?$")  # By a spreadsheet, or as in Brazil.
_POSTCODE_GAP = re.compile(r"[- ]")
_DUMMY_POSTCODE = re.compile(r"0+|9{5,}")
# Britain, Canada, the Netherlands, ZIP+4 and Brazil, Poland, Portugal, Sweden.
_POSTCODE_LAYOUT = re.compile(
    r"[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}|[a-z]\d[a-z] \d[a-z]\d|\d{4} [a-z]{2}"
    r"|\d{5}-\d{3,4}|\d\d-\d{3}|\d{4}-\d{3}|\d{3} \d\d"
)
_LONGEST_POSTCODE = 12


def read_street(text: str) -> Meaning:
    """The flat or suite is a detail, which a spelling may leave out.

    >>> [read_street(text).canonical for text in ("12 North Elm Street, Apt 4", "Hauptstr. 5a")]
    ['12 n elm st', '5 a haupt st']
    """
    folded = fold(text)
    tokens, unit = _street_tokens(folded)
    canonical = _joined(tokens)
    # Words in full count for less than a flat or a flaw does.
    letters = sum(len(token) - len(_SHORT[token]) for token in tokens if token in _SHORT)
    quality = case_quality(text) + letters / (letters + 4) + 2 * bool(unit) + (not text.isascii())
    partial = () if folded.isascii() else (_joined(_street_tokens(spelled_out(folded))[0]),)
    return Meaning(canonical or folded, (unit,), words(canonical), quality=quality, partial=partial)


def _joined(tokens: list[str]) -> str:
    """With the house number first, though it comes last in much of Europe."""
    numbers = [place for place, token in enumerate(tokens) if token[-1].isdigit()]
    if len(numbers) == 1:
        tokens = tokens[numbers[0] :] + tokens[: numbers[0]]
    return " ".join(_SHORT.get(token, token) for token in tokens)


def has_street_type(text: str) -> bool:
    tokens = _street_tokens(fold(text))[0]
    return any(len(token) > 1 and token in _STREET_TYPES for token in tokens)


def read_postcode(text: str, kind: Kind) -> Meaning | None:
    """
    >>> [read_postcode(text, Kind()).canonical for text in ("02139-4307", "2139.0", "SW1A 1AA")]
    ['2139', '2139', 'sw1a1aa']
    """
    if _GROUPED.match(text):
        meaning = read_postcode(text[:2] + text[3:], kind)
        return meaning and replace(meaning, quality=meaning.quality - 1)
    if len(text) > _LONGEST_POSTCODE or re.fullmatch(r"\d+([-./ ]\d+){2,}", text):
        return None
    extension, country = "", ""
    if found := _WITH_COUNTRY.fullmatch(text):
        country, text = found[1].lower(), found[2]
    # Elsewhere, three digits and four are one code.
    if (found := _ZIP_PLUS_FOUR.fullmatch(text)) and len(found[1] or found[3]) > 3:
        text, extension = found[1] or found[3], (found[2] or found[4]).strip("0") and found[0][-4:]
    plain = _POSTCODE_GAP.sub("", text) if re.fullmatch(r"\w+[- ]\w{2,}", text) else text
    if not (meaning := read_code(plain, replace(kind, zero_padded=True))):
        return None
    return replace(
        meaning,
        details=(extension, country),
        quality=meaning.quality + bool(extension) + (plain != text) / 2,
        is_placeholder=bool(_DUMMY_POSTCODE.fullmatch(meaning.canonical)),
    )


def has_postcode_layout(text: str) -> bool:
    return bool(_POSTCODE_LAYOUT.fullmatch(text.lower()))


def _street_tokens(folded: str) -> tuple[list[str], str]:
    plain, unit = _ORDINAL.sub("", unaccented(folded).replace("'", "")), ""
    plain = DOTTED_LETTERS.sub(lambda letters: letters[0].replace(".", ""), plain)
    if found := _UNIT.search(plain := _NUMBER_SIGN.sub("", plain)):
        plain = plain[: found.start()] + plain[found.end() :]
        unit = _HYPHEN_BESIDE_LETTER.sub("", found[1] or found[2])
    return _TOKEN.findall(_COMPOUND.sub(r" \1", plain)), unit
