"""Generated companies whose records and documents change, as messages of the input topics."""

import tomllib
from random import Random

NAMES = {"a": "ceo", "b": "chief executive", "c": "Top-Member"}
CONFIG = """
[facts]
single_valued = ["city"]
renamed_relations = { top_member = "ceo" }
attributes = { ceo = "ceo", chief_executive = "ceo" }
"""
SETTINGS = tomllib.loads(CONFIG)


def reading(chance, extractor, doc, companies):
    """What an extractor finds in a document, which is about a few companies."""
    year, rows = 2015 + int(doc[1:]) % 11, []
    for number in Random(doc).sample(range(companies), 3):
        for relation in NAMES[extractor], "city":
            true = f"{relation == 'city'} {year > 2017 + number % 9}"
            said = (
                true if chance.random() < (0.5 if extractor == "c" else 0.85) else f"wrong {year}"
            )
            fact = {"subject": f"c{number}", "relation": relation, "object": said, "as_of": year}
            where = {"doc": doc, "start": chance.randrange(3), "confidence": chance.random()}
            rows.append(fact | where | {"extractor": extractor})
    return rows


def changing_companies(seed, companies):
    """Pairs of a topic and its items. A quarter of the companies never get a record."""
    chance, messages = Random(seed), []
    docs = [f"d{number}" for number in range(companies)]
    for doc in docs:
        messages += [("facts", reading(chance, extractor, doc, companies)) for extractor in NAMES]
    for _ in range(3 * companies):
        extractor, doc = chance.choice("abc"), chance.choice(docs)
        withdrawal = {"extractor": extractor, "doc": doc, "deleted": True}
        again, roll = reading(chance, extractor, doc, companies), chance.random()
        if roll < 0.2:
            narrowing = chance.sample(["subject", "relation", "object"], chance.randrange(3))
            messages.append(("facts", [withdrawal | {name: again[0][name] for name in narrowing}]))
        elif roll < 0.4:
            messages.append(("facts", [withdrawal, *again]))
        else:
            number = chance.randrange(companies * 3 // 4)
            ids = {"cluster_id": f"c{number}", "source": chance.choice("st"), "record_id": number}
            change = {"values": {"ceo": f"False {chance.random() < 0.5}"}, "deleted": roll > 0.9}
            messages.append(("records", [ids | change | {"updated_at": "2021-06-01"}]))
    chance.shuffle(messages)
    return messages
