"""Parses the names of people, companies and places into canonical forms."""

import re

from msgspec.structs import replace

from stream_fusion.values.folding import (
    NO_ACCENTS,
    accent_details,
    case_quality,
    fold,
    read_text,
    short_forms,
    spelled_out,
    unaccented,
    unpunctuated,
    words,
)
from stream_fusion.values.meaning import Meaning

_BETWEEN_PEOPLE = re.compile(r"[;/|&+]| (?:and|und|og|och|et(?! al\b)) ")
_DOTTED_INITIAL = re.compile(r"(^| )[^\W\d]\.( |$)")
_BETWEEN_WORDS = re.compile(r"[-, .()\"]+")
_TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof", "herr", "frau", "mme", "mlle", "sra", "dott"}
_TITLES |= {"phd", "esq", "mba", "mx", "rev", "dra", "srta", "dhr", "mevr", "dipl", "mgr", "ssa"}
_ALSO_SURNAMES = {"herr", "frau", "mba", "miss"}
_GENERATIONS = {"jr", "sr", "ii", "iii", "iv"}
_PERSON_WORDS = short_forms("dr doctor doktor, prof professor, mr mister")
_PLACE_WORDS = short_forms("st saint sankt, ste sainte, mt mount, ft fort")
_COMPANY_WORDS = short_forms(
    "inc incorporated, corp corporation, co company, ltd limited, ag aktiengesellschaft, "
    "ab aktiebolag, ltda limitada, pvt private, pty proprietary, bhd berhad, as a/s, sarl sàrl, "
    "cie compagnie, cia cía compañía companhia, & et and und +, intl int'l international, "
    "bros brothers, mfg manufacturing, assn association, univ university, dept department, "
    "natl nat'l national, svcs services, grp group, hldgs holdings, mgmt management, "
    "gebr gebrüder, hnos hermanos, st saint"
)
_QUOTES = re.compile(r'["«»]|\((?=[^\W\d])|(?<=[^\W\d])\)')
# The count of forms is bounded, because a search would otherwise take quadratic time.
_LEGAL_FORM = re.compile(
    r"(?:(?: &)? (?:inc|corp|co|ltd|llc|llp|lp|plc|pty|pvt|pte|gmbh|ag|kg|kgaa|ohg|ug|se|sa|sas"
    r"|sarl|srl|spa|sl|ltda|bv|nv|ab|as|asa|aps|oy|oyj|kk|kft|zrt|sro|sp z oo|de cv|bhd|sdn"
    r"|pllc|gbr|mbh|eurl|sasu|snc|slu|lda|eireli|bvba|sprl|vof|doo|cie|cia|tbk|pjsc|jsc)){1,8}$"
    r"|^(?:sarl|\u043e\u043e\u043e|[\u043eзп]?\u0430\u043e|тов) |^(?:株式会社|有限会社)"
    r"|(?:株式会社|有限会社|(?:股份)?有限公司)$"
)


def read_proper_name(text: str) -> Meaning:
    """Parse a name whose accents may have been dropped, or whose halves swapped around a comma."""
    folded = _without_trademarks(text)
    parts = _name_parts(folded)
    short = list(map(_PLACE_WORDS.get, parts, parts))
    meaning = _accents_as_details(short, case_quality(text) + (short != parts) / 2)
    if folded.count(",") != 1:
        return meaning
    last, first = (unaccented(unpunctuated(half)).split() for half in folded.split(","))
    turned = " ".join(_PLACE_WORDS.get(word, word) for word in first + last)
    return replace(meaning, partial=(*meaning.partial, turned), quality=meaning.quality - 0.2)


def read_company(text: str) -> Meaning:
    """Parse a company name. Its legal form is a detail, which a spelling may leave out.

    >>> meaning = read_company("Birch and Sons, Limited")
    >>> meaning.canonical, meaning.details[-1]
    ('birch & sons', 'ltd')
    """
    name, form = split_legal_form(text)
    meaning = _accents_as_details(name.split(), case_quality(text) + bool(form))
    return replace(meaning, details=(*meaning.details, form))


def split_legal_form(text: str) -> tuple[str, str]:
    """Return a company's normalized name and its legal form, such as `ltd`, which may be empty."""
    folded = _without_trademarks(text).replace("&", " & ")
    folded = _QUOTES.sub(" ", folded.replace("(株)", "株式会社").replace("s.à r.l", "sarl"))
    name = " ".join(_COMPANY_WORDS.get(part, part) for part in _name_parts(folded))
    found = _LEGAL_FORM.search(name)
    if not found or found[0] == name:
        return name, ""
    # In Japan, the form's place is part of the registered name.
    place = "-" * (found.start() == 0 and not found[0].endswith(" "))
    return name[: found.start()] + name[found.end() :], found[0].strip() + place


def read_people(text: str) -> Meaning:
    """Parse the names of one or more people, each with the surname first or last.

    Initials are a detail. So is the grouping of words into people, where the text shows it.

    >>> read_people("King, Ada B.").canonical, read_people("Ada King").partial
    ('ada king', ('A king',))
    """
    folded = fold(text).replace("'", "")
    listed = [_words(part) for part in _split_people(folded)]
    people = [list(map(_PERSON_WORDS.get, person, person)) for person in listed if person]
    parts = [word for person in people for word in person]
    full = [word for word in parts if not _is_initial(word)]
    if not full or any(map(str.isdigit, folded)):
        return read_text(text)
    initials = [unaccented(word) for word in parts if _is_initial(word)]
    titles = _TITLES.intersection(full)
    if parts[-1] in _ALSO_SURNAMES and "," not in folded:
        titles.discard(parts[-1])
    quality = case_quality(text) + len(full) + len(initials) / 2 - 0.2 * ("," in folded)
    quality -= 0.9 * len(titles)
    is_abridged = len(people) == len(full) == 1 and bool(initials)
    if is_abridged:  # The first initial stands for the given name.
        full.insert(0, initials.pop(0))
    meaning = _accents_as_details(sorted(full, key=unaccented), quality)
    canonical, partial = meaning.canonical, meaning.partial
    if is_abridged:
        canonical = f"{full[0].upper()} {unaccented(full[1])}"
    elif len(people) == 1:
        partial += _shortened(list(map(unaccented, full)), titles, folded.count(",") == 1)
    if len(people) == 1:
        structure = (
            "",
            "" if folded.isascii() else _accented_initials(parts),
            _name_order(full, initials),
        )
    else:
        structure = *_grouping(people), ""
    details = (*meaning.details, "".join(sorted(initials)), *structure)
    pieces = tuple(word for word in meaning.pieces if len(word) > 1)
    return replace(meaning, canonical=canonical, details=details, pieces=pieces, partial=partial)


def has_title_or_initial(text: str) -> bool:
    """Return whether the text has a dotted initial, or starts with a title such as `Dr`."""
    return bool(_DOTTED_INITIAL.search(text)) or fold(text).split()[0].rstrip(".") in _TITLES


def _split_people(folded: str) -> list[str]:
    """Split text into people. A comma separates two only if each has a name of several words."""
    people = []
    for part in _BETWEEN_PEOPLE.split(folded):
        halves = [half for half in part.split(",") if half.strip()]
        has_whole_names = all(sum(len(word) > 1 for word in _words(half)) > 1 for half in halves)
        people += halves if has_whole_names else [part]
    return people


def _grouping(people: list[list[str]]) -> tuple[str, str]:
    """Return two details that say which words, and which initials, belong to each person.

    They are empty if missing separators leave that open.
    """
    plain = [sorted(map(unaccented, person)) for person in people]
    names = [" ".join(word for word in person if not _is_initial(word)) for person in plain]
    if not all(names):
        return "", ""
    has_initials = any(_is_initial(word) for person in plain for word in person)
    return ";".join(sorted(names)), str(sorted(plain)) if has_initials else ""


def _accented_initials(parts: list[str]) -> str:
    """Return the first letters of the words that start with an accented letter, sorted."""
    return "".join(sorted(word[0] for word in parts if unaccented(word[0]) != word[0]))


def _name_order(full: list[str], initials: list[str]) -> str:
    """Return a detail that records the order of a person's names, up to rotation.

    The surnames may move to the front, but `Luis García López` is not `Luis López García`.
    """
    names = [unaccented(word) for word in full if word not in _TITLES and word not in _GENERATIONS]
    if len(names) in (3, 4):  # More are several people, without separators.
        ranks = list(map(sorted(names).index, names))
        return str(min(ranks[start:] + ranks[:start] for start in range(len(ranks))))
    return "".join(initials) if len(names) == 2 and len(initials) > 1 else ""


def _shortened(full: list[str], titles: set[str], is_surname_first: bool) -> tuple[str, ...]:
    """Return a name's partial forms: without its title, and with the given name as an initial."""
    untitled = [word for word in full if word not in titles]
    shortened = (" ".join(sorted(untitled)),) if 1 < len(untitled) < len(full) else ()
    if len(untitled) != 2:
        return shortened
    given, surname = reversed(untitled) if is_surname_first else untitled
    return (*shortened, f"{given[0].upper()} {surname}")


def _accents_as_details(parts: list[str], quality: float) -> Meaning:
    """Build a meaning whose canonical form is unaccented, with the accented words as details."""
    accented = " ".join(parts)
    plain = unaccented(accented)
    if plain == accented:
        return Meaning(plain, NO_ACCENTS, words(plain), quality=quality)
    return Meaning(
        plain,
        accent_details(parts),
        words(plain),
        quality=quality + sum(unaccented(word) != word for word in parts),
        partial=(unaccented(spelled_out(accented)),),
    )


def _words(folded: str) -> list[str]:
    return [word for word in _BETWEEN_WORDS.split(folded) if word]


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word != word.upper()


def _without_trademarks(text: str) -> str:
    """Fold the text, and remove its trademark signs."""
    folded = fold(text)
    return folded if folded.isascii() else folded.replace("\xae", "").replace("\u2122", "")


def _name_parts(folded: str) -> list[str]:
    """Split a name into words, also at hyphens if all of those lie between letters.

    Beside a digit or at the end, a hyphen may be a sign or a grade.
    """
    if "-" in folded and not re.search(r"(?<![^\W\d])-|-(?![^\W\d])", folded):
        folded = folded.replace("-", " ")
    return unpunctuated(folded).split()
