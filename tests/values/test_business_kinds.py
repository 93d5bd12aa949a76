"""Spellings from many countries: which are one value, which is published, and which lose."""

# ruff: noqa: RUF001
import pytest

from stream_fusion import fuse


def fused(kind, claims, **settings):
    """The value, and how many values the claims make."""
    rows = [{"cluster_id": "c", "source": f"s{n}", "a": claim} for n, claim in enumerate(claims)]
    [record] = fuse(rows, config={"attributes": {"a": {"kind": kind, **settings}}})
    return record.values["a"], 1 + record.evidence["a"].alternatives_total


# The first spelling of each is the fullest and cleanest, if the last field says so.
ONE_VALUE = [
    ("auto", ["+1 212 555 0188", "(212) 555-0188", "1-212-555-0188", "212.555.0188"], True),
    ("auto", ["+49 30 901820", "030 901820", "+49 (0)30 901820", "030/901820"], False),
    ("auto", ["+33 1 99 00 12 34", "01 99 00 12 34", "01.99.00.12.34"], True),
    ("auto", ["+7 495 000-11-22", "84950001122", "74950001122"], True),
    ("phone", ["+44 20 7946 0123", "0044 20 7946 0123", "020 7946 0123", 2079460123], True),
    ("phone", ["+39 06 6988 0000", "06 6988 0000", "390669880000"], True),
    ("phone", ["212-555-0188 ext. 4", "(212) 555-0188 x4", "tel:2125550188"], False),
    ("phone", ["2125550188", "2125550188.0"], True),
    ("auto", ["ida@mail.example", "IDA@Mail.Example", "Ida <ida@mail.example>"], True),
    ("email", ["ida@bücher.example", "mailto:ida@xn--bcher-kva.example"], True),
    ("auto", ["https://oak.example/a", "HTTP://OAK.example:80/a/", "www.oak.example/a"], True),
    ("url", ["https://oak.example/é", "oak.example/%C3%A9"], True),
    ("boolean", [True, "Ja", "oui", "sí", "Y", 1, "TRUE", "да"], False),
    ("boolean", [False, "nein", "N", "0", "não"], False),
    ("list", [["a", "b"], ["B", "a", "a"], "b; a", "a,b", '["b", "a", "N/A"]'], False),
    ("street", ["7 West Oak Avenue", "7 W. Oak Ave", "7 W OAK AV"], True),
    ("street", ["Lindenstraße 5a", "Lindenstr. 5 A", "Linden-Strasse 5a"], True),
    ("street", ["3 boulevard Émile Zola", "3 bd Emile Zola", "3, Bd. Émile-Zola"], True),
    ("street", ["Avenida del Sol 4", "Avda. del Sol, 4"], True),
    ("street", ["9 Fifth Avenue, Suite 20", "9 5th Ave #20", "9 5th Ave"], True),
    ("postcode", ["02139-4307", "02139", 2139, "021394307"], False),
    ("street", ["Oak Street 7", "7 Oak St"], True),
    ("postcode", ["D-10115", "10115"], False),
    ("auto", ["+44 20 7946 0123", "0044 20 7946 0123"], True),
    ("auto", ["Oak S.A.", "Oak S. A.", "Oak SA", "Oak\u200d SA"], False),
    ("postcode", ["01067", 1067, "1067.0"], True),
    ("postcode", ["SW1A 2AA", "sw1a2aa", "SW1A2AA"], True),
    ("postcode", ["00-950", "00950"], True),
    ("postcode", ["100-0001", "1000001"], True),
    ("name", ["Søren Åberg", "Soren Aberg", "ÅBERG, SØREN", "Søren Aberg"], True),
    ("name", ["Zoe Roux", "Zo&eacute; Roux", "ZoÃ© Roux"], True),
    ("name", ["Jörg Müller", "Joerg Mueller", "J. Müller"], True),
    ("name", ["Dr. Anne-Marie Roux", "Anne Marie Roux", "Roux, Anne-Marie"], True),
    ("name", ["Ida Moe; Per Lund", "Lund, Per / Moe, Ida", "Per Lund and Ida Moe"], False),
    ("name", ["山田 太郎", "山田太郎"], False),
    ("company", ["Oak & Sons Ltd", "OAK AND SONS LIMITED", "Oak & Sons"], True),
    ("company", ["Société Chêne S.A.", "Societe Chene SA"], True),
    ("company", ["株式会社ＯＡＫ", "株式会社OAK", "OAK"], False),
    ("proper_name", ["São Paulo", "Sao Paulo", "SÃO PAULO", "SÃ£o Paulo"], True),
    ("version", ["v2.10.0", "2.10"], True),
    ("auto", ["1234567.5", "1.234.567,50", "1 234 567,5", "1'234'567.50", "12,34,567.5"], False),
    ("auto", ["-1234.5", "1.234,50-", "−1234,5", "-€1,234.50"], False),
    ("auto", ["2500000", "2.5e6", "2.5E+06", "２５０００００", "٢٥٠٠٠٠٠"], False),
    ("number", ["120 SEK", "SEK 120,-", "120"], False),
    ("auto", ["1990-08-05", "5 août 1990", "5 de agosto de 1990", "1990年8月5日"], False),
    ("auto", ["5 августа 1990 г.", "1990. augusztus 5.", "Sonntag, 5. August 1990"], False),
    ("auto", ["1990-08-01", "1er août 1990", "August 1990", "1990-08", "1990", "Aug 1"], False),
    ("auto", ["1990-08-05", "08/1990", "1990", "1990"], True),
    ("time", ["1990-08-05", "19900805", 19900805, "1990-08-05 00:00:00"], False),
    ("auto", ["2026-07-01T23:30:00Z", "2026-07-02 08:30 JST", "2026-07-02T01:30+0200"], False),
    ("auto", ["2026-07-01 12:00 Europe/Oslo", "1 juil 2026 12h00 CEST"], False),
    ("time", ["2026-07-01T10:00:00Z", "20260701T100000Z", 1782900000, "1782900000000"], False),
    ("auto", ["2026-07-01T10:00:00Z", "2026-07-01 10:00", "2026-07-01", "10:00"], True),
    ("auto", ["Ida McNair", "IDA MCNAIR", "Ida Mcnair", "Ida\u200b McNair", "Ida  McNair"], True),
    ("auto", ["2026-07-01", "2026-07-01T00:00:00Z"], True),
    ("auto", ["2026-07-01 15:00", "2026/07/01 午後3:00", "2026/07/01 下午 3:00"], False),
    ("auto", ["$1,200,000", "$1.2M", "$1.2 million", "$1200k"], True),
    ("number", ["12.5", "0012.50"], True),
    ("phone", ["030 901820", "Tel. 030 901820", "030 901820 (mobile)"], True),
    ("street", ["7 N Oak St Apt 4", "7 North Oak Street", "7 North Oak Street"], True),
    ("street", ["7 Oak St NW", "7 OAK STREET NORTHWEST", "7 OAK ST N.W."], True),
    ("street", ["7 Oak Close, Flat 2", "Flat 2, 7 Oak Cl"], False),
    ("street", ["P.O. Box 7", "PO Box 7"], False),
    ("street", ["Mühlenstraße 5", "Muehlenstr. 5", "Mühlenstr. Nr. 5"], True),
    ("postcode", ["01310-100", "01.310-100"], True),
    ("postcode", ["94107", "94,107"], True),
    ("postcode", ["1012 AB", "NL-1012 AB"], False),
    ("name", ["Ida Moe", "Ida Moe", "Mrs Ida Moe"], True),
    ("name", ["Ida Moe", "Ida Moe, PhD"], False),
    ("name", ["Luis García López", "García López, Luis", "GARCIA LOPEZ LUIS"], True),
    ("company", ["SARL Chêne et Fils", "Chêne & Fils S.à r.l."], False),
    ("company", ["Oak (Pvt) Ltd", "Oak Private Limited"], False),
    ("company", ["Eg A/S", "Eg AS"], False),
    ("company", ["ООО «Дуб»", 'ООО "Дуб"'], False),
    ("street", ["Carrera 7 # 45-10", "Cra. 7 No. 45-10", "KR 7 45 - 10"], True),
    ("street", ["улица Мира, дом 5", "ул. Мира, д. 5", "ул Мира 5"], True),
    ("street", ["Piazza Dante 3", "P.za Dante, 3"], True),
    ("street", ["Atatürk Caddesi No: 5", "Ataturk Cad. 5"], True),
    ("street", ["Oak Park, Unit 4", "Unit 4, Oak Park", "Oak Park Ste 4"], False),
    ("name", ["Пётр Иванов", "Петр Иванов", "Пётр Ива́нов"], False),
    ("name", ["Νίκος Παππάς", "ΝΙΚΟΣ ΠΑΠΠΑΣ"], True),
    ("name", ["Professor Ida Moe", "Prof. Ida Moe", "Ida Moe"], False),
    ("proper_name", ["Saint-Étienne", "St Etienne", "St. Étienne"], True),
    ("company", ["Oak Brothers International", "Oak Bros. Int'l"], False),
    ("boolean", ["Ναι", "da", "так", "예", True], False),
    ("auto", ["12%", "12 %", "12,0%"], False),
    ("auto", ["ftp://oak.example/Ab", "FTP://OAK.example/Ab"], False),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "spellings", "first_is_best"), ONE_VALUE)
def test_spellings_pool_and_the_best_is_published(kind, spellings, first_is_best):
    value, count = fused(kind, spellings)
    assert count == 1
    assert value == spellings[0] if first_is_best else value in spellings


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("phone", ["+46 8 555 0132", "+47 8555 0132"]),
        ("phone", ["212-555-0188 x1", "212-555-0188 x2"]),
        ("auto", ["192.168.1.12", "192.168.11.2", "19.216.81.12"]),
        ("auto", ["12E3", "12000"]),
        ("auto", ["12%", "12", "12¢", "12‰", "12 kg"]),
        ("number", ["0.5%", "0.5"]),
        ("auto", ["100 Mbps", "100 MBps"]),
        ("auto", ["5 GB", "5 Gb"]),
        ("auto", ["s3://oak/Ab", "s3://oak/aB", "s3://oak/ab"]),
        ("auto", ["oak.example/Ab", "oak.example/aB"]),
        ("auto", ["001A0000006Vm9r", "001A0000006Vm9R"]),
        ("code", ["aB3xK9", "Ab3Xk9"]),
        ("code", ["1234567-1", "123456-71"]),
        ("code", ["AB-1234-567", "AB-123-4567", "AB-1234-567-"]),
        ("auto", ["12-345-6789", "123-45-6789"]),
        ("phone", ["123 456 789", "1 234 567.89"]),
        ("email", ["straße@oak.example", "strasse@oak.example"]),
        ("email", ["weiß@oak.example; a@oak.example", "weiss@oak.example; a@oak.example"]),
        ("url", ["http://oak.example:443/a", "http://oak.example/a"]),
        ("url", ["oak.example/caf%E9", "oak.example/caf%E8"]),
        ("street", ["Calle 10 # 12-34", "Calle 10"]),
        ("street", ["5 de Mayo #12", "5 de Mayo"]),
        ("street", ["PO Box #12", "PO Box"]),
        ("street", ["Unit 4, Oak Park", "Oak Park"]),
        ("street", ["County Road 12", "12 County Road"]),
        ("street", ["5th Avenue", "Avenue 5"]),
        ("street", ["7 E St", "7 East St"]),
        ("street", ["Åsgatan 5", "Äsgatan 5"]),
        ("street", ["ул. Майская 5", "ул. Маиская 5"]),
        ("name", ["Андрей Ким", "Андреи Ким"]),
        ("name", ["Й. Иванов", "И. Иванов"]),
        ("name", ["Åse Moe", "Ä. Moe"]),
        ("name", ["Jean Paul Mba", "Jean Paul"]),
        ("proper_name", ["Київ", "Киів", "Ѓорче", "Горче", "かき", "かぎ", "काली", "कोली"]),
        ("proper_name", ["สีลม", "สิลม", "أمل", "آمل"]),
        ("company", ["株式会社オーク", "オーク株式会社"]),
        ("auto", ["+10:00", "-10:00", "10:00"]),
        ("auto", ["12 May Rd", "12 May St"]),
        ("time", ["1990-08-05", "1990-08-05 -", "≤1990-08-05"]),
        ("time", ["9:00", "before 9:00", "9:00 abends"]),
        ("auto", ["A 5 mW plant", "A 5 MW plant"]),
        ("name", ["Ida Moe und Per Lund", "Ida Lund und Per Moe"]),
        ("auto", ["TOP 10", "10"]),
        ("email", ["ida.moe@mail.example", "idamoe@mail.example", "ida.moe+a@mail.example"]),
        ("url", ["oak.example/Ab", "oak.example/aB", "oak.example:81/Ab", "a.oak.example/Ab"]),
        ("name", ["A. King; B. Lee", "B. King; A. Lee"]),
        ("name", ["Ida Moe, Per Lund", "Ida Lund, Per Moe"]),
        ("name", ["Lê Hùng", "Lê Hưng"]),
        ("name", ["I. Moe", "Per Moe"]),
        ("name", ["I. Moe", "Ida Moe", "Ivar Moe"]),
        ("name", ["Mr Kim Moe", "Mrs Kim Moe"]),
        ("company", ["Oak GmbH", "Oak AG", "Oak"]),
        ("street", ["7 N Oak St", "7 S Oak St", "7 N Oak Rd", "7a N Oak St"]),
        ("street", ["7 Oak St Apt 1", "7 Oak St Apt 2"]),
        ("postcode", ["94107-1234", "94107-4321"]),
        ("postcode", ["100-0001", "100-0002", "100"]),
        ("version", ["1.10", "1.1", "1.1.1", "1.1-rc1"]),
        ("version", ["1.1-rc1.1", "1.1-rc11"]),
        ("list", [["a", "b"], ["a"], ["a", "b", "c"], ["ab"]]),
        ("time", ["1990", "1990-08-05", "1990-09-05"]),
        ("time", ["2026-07-01T00:00:00Z", "2026-07-01T15:30:00Z"]),
        ("auto", ["2026-07-01 12:00 AM", "2026-07-01 12:00 PM"]),
        ("auto", ["2026/07/01 午後3:00", "2026/07/01 03:00"]),
        ("auto", ["5m", "5000000"]),
        ("street", ["Calle 10 # 12-34", "Calle 10 # 123-4"]),
        ("street", ["7 Park Place", "7 Park Plaza"]),
        ("name", ["Luis García López", "Luis López García"]),
        ("name", ["Ida A. B. Moe", "Ida B. A. Moe"]),
        ("time", ["1991", "1990-09", "1990-08-05"]),
        ("time", ["2026-07-01 10:00 CET", "2026-07-01 10:00 CEST"]),
        ("time", ["2026-07-01T10:00:00.001Z", "2026-07-01T10:00:00.002Z"]),
    ],
)
def test_values_that_look_alike_stay_apart(kind, values):
    assert fused(kind, values)[1] == len(values)


@pytest.mark.parametrize(
    ("locale", "kind", "spellings", "count"),
    [
        ("de_DE", "number", ["1.250", "1250,00", 1250], 1),
        ("de_DE", "number", ["1.250", 1.25], 2),
        ("en_US", "number", ["1.250", "1250"], 2),
        ("en_GB", "time", ["03/04/2020", "2020-04-03"], 1),
        ("hr_HR", "time", ["3. listopada 2020.", "2020-10-03"], 1),
        ("pl_PL", "time", ["3 listopada 2020", "2020-11-03"], 1),
        ("en_US", "phone", ["(415) 555-0132", "+44 415 555 0132"], 2),
        ("en_US", "phone", ["03-1234-5678", "+81 3 1234 5678"], 1),
        ("hu_HU", "phone", ["06 1 234 0000", "1 234 0000"], 1),
    ],
)
def test_a_locale_settles_what_a_spelling_leaves_open(locale, kind, spellings, count):
    assert fused(kind, spellings, locale=locale)[1] == count


@pytest.mark.parametrize(
    ("kind", "real", "others"),
    [
        ("auto", "1984-03-12", ["01/01/1900", "1753-01-01 00:00:00.000", "31.12.9999", "NaT"]),
        ("auto", "1984-03-12", ["0001-01-01T00:00:00Z", "1970-01-01T01:00:00+01:00", "00.00.0000"]),
        ("auto", "212-555-0188", ["999-999-9999", "(123) 456-7890", "+1 000 000 0000"]),
        ("auto", "212-555-0188", ["9999999999", "xxx-xxx-xxxx", "a@a.com", "user@example.com"]),
        ("auto", "na@mail.example", ["noemail@oak.example", "na@na.com", "x@none.com"]),
        ("auto", "Oak", ["#DIV/0!", "#NAME?", "[object Object]", "keine Angabe", "不明", "\u200b"]),
        ("name", "Ida Moe", ["Test Test", "ida@mail.example", "212-555-0188", "None"]),
        ("name", "Li Na", ["NA", "John Doe", "DO NOT USE", "N.N."]),
        ("proper_name", "Oslo", ["None", "NA"]),
        ("street", "7 Oak St", ["No address", "same as above", "NA"]),
        ("auto", "Oak", ["Sin información", "não se aplica", "не указано", "該当なし", "미상"]),
        ("email", "ida@mail.example", ["sincorreo@oak.example", "keine@keine.example"]),
        ("street", "7 Oak St", ["Musterstraße 1", "Sin dirección", "aucune"]),
        ("name", "Ida Moe", ["Fulano de Tal", "Ola Nordmann", "sans nom"]),
        ("phone", "01 99 00 12 34", ["06 12 34 56 78", "01 02 03 04 05"]),
        ("url", "oak.example", ["http://", "http://none", "http://n/a"]),
        ("code", "2125550188", ["9999999999", "1234567890"]),
        ("number", "12", ["99999999"]),
        ("phone", "212-555-0188", ["06 00 00 00 00", "212-000-0000"]),
        ("auto", "1984-03-12", ["1969-12-31", "1969-12-31T19:00:00-05:00"]),
        (
            "phone",
            "212-555-0188",
            ["0000000000", "12345", "ask Ida", "1984-03-12", "ida@mail.example"],
        ),
        ("email", "ida@mail.example", ["ida", "ida@", "212-555-0188"]),
        ("url", "oak.example", ["Oslo", "ida@mail.example"]),
        ("postcode", "0150", ["00000", "99999", "Oslo", "212-555-0188"]),
        ("time", "1984-03-12", ["1984-02-30", "1984-13-45", "Oslo", "12345", "212-555-0188"]),
        ("number", "12", ["many", "2026-01-01"]),
        ("boolean", "no", ["Oslo", "7"]),
        ("code", "B12", ["see the notes"]),
    ],
)
def test_placeholders_and_invalid_values_lose_to_one_real_claim(kind, real, others):
    for other in others:
        assert fused(kind, [other, other, other, real]) == (real, 2)


def test_an_invalid_value_beats_a_placeholder():
    assert fused("email", ["N/A", "N/A", "ida at mail"])[0] == "ida at mail"


def test_a_part_of_a_placeholder_does_not_make_it_real():
    assert fused("time", ["1900-01-01"] * 3 + ["Jan 1", "1984-03-12", "1984-03-12"])[1] == 3


def test_listed_placeholders_match_by_meaning():
    claims = ["11 Nov 1911", "11.11.1911", "1984-03-12"]
    assert fused("auto", claims)[0] != "1984-03-12"
    assert fused("auto", claims, placeholders=["1911-11-11"])[0] == "1984-03-12"
