"""Parses street addresses and postcodes into canonical forms."""

import re

from msgspec.structs import replace

from stream_fusion.values.codes import read_code
from stream_fusion.values.folding import (
    accent_details,
    case_quality,
    fold,
    short_forms,
    spelled_out,
    unaccented,
    undotted,
    words,
)
from stream_fusion.values.meaning import Kind, Meaning

_ENGLISH_TYPES = short_forms(
    "st street, rd road, av ave avenue, dr drive, bd blvd boulevard, ln lane, ct court, pl place, "
    "plz plaza, sq square, ter terr tce terrace, hwy highway, pkwy parkway, cir circle, "
    "cres crescent, trl trail, wy way, expy expressway, aly alley, rte route, cl close, "
    "fwy freeway, tpke turnpike, xing crossing, gdns gardens, pde parade, bway broadway"
)
_STREET_TYPES = _ENGLISH_TYPES | short_forms(
    "st str strasse straat saint sankt, av avenida avda avinguda, dr doctor docteur, "
    "bd bld bvd blv bulevar, pl platz plein plac, plz plza, r rue rua, ch chem chemin, "
    "imp impasse, fg fbg faubourg, cl c cll calle carrer, cra cr kr kra carrera, ctra carretera, "
    "pso pº paseo, pje pasaje, trav tv travessa travesia, rod rodovia, estr estrada, pca praca, "
    "via, vle viale, pza pzza piazza, ple piazzale, cso corso, lgo largo, ul ulica ulice, "
    "al allee aleja aleje alameda, os osiedle, nam namesti, weg, gasse, laan, katu, "
    "gt gate gata gatan, vn vei veien vej vagen, cad cd cadde caddesi, sok sk sokak sokagi, "
    "jl jln jalan, ул улица, вул вулиця, пр просп проспект, пер переулок, пл площадь, "
    "наб набережная, ш шоссе"
)
_DIRECTIONS = short_forms(
    "n north, s south, e east, w west, ne northeast, nw northwest, se southeast, sw southwest"
)
_OTHER_WORDS = short_forms(
    "mt mount, ft fort, 1 first, 2 second, 3 third, 4 fourth, 5 fifth, 6 sixth, 7 seventh, "
    "8 eighth, 9 ninth, 10 tenth, fl flr floor, bldg building, rm room, hts heights, "
    "ctr center centre, gen gal gral general, prof professor, sta santa, sto santo, "
    "mah mh mahallesi, кв квартира, корп корпус"
)
_SHORT = _STREET_TYPES | _DIRECTIONS | _OTHER_WORDS
# If only these words precede a number, it numbers the road and not a house.
_GENERIC_WORDS = {
    *_STREET_TYPES,
    *_DIRECTIONS,
    "county",
    "state",
    "us",
    "interstate",
    "farm",
    "ruta",
}
_COMPOUND = re.compile(
    r"(?<=[^\W\d]{2})"
    r"(strasse|str|straat|platz|plein|weg|gasse|allee|laan|gata|gatan|veien|vej|v[aä]gen|katu)\b"
)
_ORDINAL = re.compile(r"(?:st|nd|rd|th)(?<=\d..)\b")
_UNIT_WORD = r"\b(?:apt|apartment|unit|suite|ste|flat|appt|apto|depto|dpto|whg)\b\.? ?#?"
_UNIT = re.compile(rf"(?<=.)(?:{_UNIT_WORD}|#) ?(\w*\d[\w-]*|\w)$|^{_UNIT_WORD} ?(\w+), ")
_NUMBER_SIGN = re.compile(r"(?:\b(?:n\.?[º°o]|nro?|n[uú]m(?:ero)?|дом|д)[.:]?|№) ?(?=\d)")
_CONTRACTED = re.compile(r"\b(?:[vp]\.le|p\.z?za|c\.so|l\.go)\b")  # As in Italy.
_SPACED_HYPHEN = re.compile(r"(?<=\d) - (?=\d)")
_HYPHEN_BESIDE_LETTER = re.compile(r"(?<!\d)-|-(?!\d)")
# Between digits, a mark is part of the house number: 1-23 is not 12-3.
_TOKEN = re.compile(r"(?:(?<!\S)-)?\d+(?:[-/.]\d+)*|[^\W\d_]+|[^\w\s.,;/#-]|-$")

_ZIP_PLUS_FOUR = re.compile(r"(\d{3,5})[- ](\d{4})|(\d{5})(\d{4})")
_WITH_COUNTRY = re.compile(r"([A-Za-z]{1,2})-(\d{4,5}(?: ?[A-Za-z]{2})?)")
_GROUPED = re.compile(r"\d\d[,.]\d{3}(-\d{3})?$")  # By a spreadsheet, or as in Brazil.
_POSTCODE_GAP = re.compile(r"[- ]")
_PLACEHOLDER_POSTCODE = re.compile(r"0+|9{5,}")
# The layouts are those of Britain, Canada, the Netherlands, ZIP+4 and Brazil, Poland, Portugal
# and Sweden.
_POSTCODE_LAYOUT = re.compile(
    r"[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}|[a-z]\d[a-z] \d[a-z]\d|\d{4} [a-z]{2}"
    r"|\d{5}-\d{3,4}|\d\d-\d{3}|\d{4}-\d{3}|\d{3} \d\d"
)
_LONGEST_POSTCODE = 12


def read_street(text: str) -> Meaning:
    """Parse a street address, abbreviating its words and putting the house number first.

    The flat or suite is a detail, which a spelling may leave out.

    >>> [read_street(text).canonical for text in ("12 North Elm Street, Apt 4", "Hauptstr. 5a")]
    ['12 n elm st', '5 a haupt st']
    """
    folded = fold(text)
    tokens, unit = _street_tokens(folded)
    details: tuple[str, ...] = (unit,)
    partial: tuple[str, ...] = ()
    if not folded.isascii():
        details += accent_details([token for token in tokens if unaccented(token) not in _SHORT])
        partial = (_canonical_street([unaccented(spelled_out(token)) for token in tokens]),)
        tokens = list(map(unaccented, tokens))
    canonical = _canonical_street(tokens)
    # Unabbreviated words add less than one point, so that a flat or a flaw outweighs them.
    letters = sum(len(token) - len(_SHORT[token]) for token in tokens if token in _SHORT)
    quality = case_quality(text) + letters / (letters + 4) + 2 * bool(unit) + (not text.isascii())
    return Meaning(canonical or folded, details, words(canonical), quality=quality, partial=partial)


def _canonical_street(tokens: list[str]) -> str:
    """Join the abbreviated tokens with the house number first, though it may be written last."""
    short = list(map(_SHORT.get, tokens, tokens))
    numbers = [place for place, token in enumerate(tokens) if token[-1].isdigit()]
    if len(numbers) != 1:
        return " ".join(short)
    [place] = numbers
    if not _GENERIC_WORDS.issuperset(tokens[:place]):
        return " ".join(short[place:] + short[:place])
    if _GENERIC_WORDS.issuperset(tokens[place + 1 :]):  # `7 E St` is not on East Street.
        pairs = zip(tokens, short, strict=True)
        short = [
            word if 1 in (len(word), len(short_form)) else short_form for word, short_form in pairs
        ]
    return " ".join(short)


def has_street_type(text: str) -> bool:
    """Return whether the text has a word such as `street`, `rd` or `rue`."""
    tokens = _street_tokens(unaccented(fold(text)))[0]
    return any(len(token) > 1 and token in _STREET_TYPES for token in tokens)


def read_postcode(text: str, kind: Kind) -> Meaning | None:
    """Parse a postcode, or return None. A ZIP+4 extension and a country prefix are details.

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
        is_placeholder=bool(_PLACEHOLDER_POSTCODE.fullmatch(meaning.canonical)),
    )


def has_postcode_layout(text: str) -> bool:
    """Return whether the text has a distinctive postcode layout, such as `SW1A 1AA`."""
    return bool(_POSTCODE_LAYOUT.fullmatch(text.lower()))


def _street_tokens(folded: str) -> tuple[list[str], str]:
    """Split an address into its words and numbers, and its flat or suite.

    The flat is split off only if the rest has a house number. Otherwise it stays among the tokens.
    """
    plain = _ORDINAL.sub("", folded.replace("'", ""))
    if "." in plain:
        plain = undotted(_CONTRACTED.sub(lambda word: word[0].replace(".", ""), plain))
    if " - " in plain:
        plain = _SPACED_HYPHEN.sub("-", plain)
    plain = _COMPOUND.sub(r" \1", _NUMBER_SIGN.sub(" ", plain))
    if not (found := _UNIT.search(plain)):
        return _TOKEN.findall(plain), ""
    tokens = _TOKEN.findall(plain[: found.start()] + plain[found.end() :])
    unit = _HYPHEN_BESIDE_LETTER.sub("", found[1] or found[2])
    if found[0][0] == "#":
        # It marks a flat after `7 Oak St`, but the house after `Calle 10` or `5 de Mayo`.
        is_flat = plain[0].isdigit() and not _ENGLISH_TYPES.keys().isdisjoint(tokens[2:])
        return (tokens, unit) if is_flat else (_TOKEN.findall(plain), "")
    has_house = any(token[-1].isdigit() for token in tokens)
    return (tokens, unit) if has_house else ([*tokens, f"#{unit}#"], "")
