from random import Random

import phonenumbers

from stream_fusion.values.numbering_plans import split_by_library, split_by_tables


def numbers_of(region, chance):
    """Examples of the region's numbers with some digits changed, in several ways of dialling."""
    country = phonenumbers.country_code_for_region(region)
    for kind in sorted(phonenumbers.supported_types_for_region(region)):
        example = phonenumbers.example_number_for_type(region, kind)
        national = phonenumbers.national_significant_number(example)
        changed = national[: chance.randrange(4)] + str(chance.randrange(10**12)).zfill(12)
        for digits in national, changed[: len(national) + chance.choice([-1, 0, 0, 1])]:
            digits = chance.choice(["", "", "", "0", "0", "1", "8", "00", str(country)]) + digits
            yield from (f"+{country} {digits}", digits)


def test_the_tables_split_most_numbers_and_each_as_the_library_does():
    chance, by_tables, possible = Random(0), 0, 0
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for number in numbers_of(region, chance):
            found = split_by_tables(number, "".join(filter(str.isdigit, number)), region)
            expected = split_by_library(number, region)
            assert found in (None, expected), (number, region)
            by_tables, possible = by_tables + bool(found), possible + bool(expected)
    assert by_tables > possible / 2
