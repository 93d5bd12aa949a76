"""Generate facts about made-up companies, from extractors of differing quality."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from random import Random

from stream_fusion.samples.records import Row

_FIRST = "Ada Bo Cleo Dev Eli Fay Gus Hana Ivo Jun Kai Lena Milo Nia Otto Pia".split()  # noqa: SIM905
_LAST = product(["Ash", "Birch", "Fern", "Hazel", "Oak", "Thorn"], ["by", "croft", "ley", "wood"])
_PEOPLE = [f"{first} {stem}{end}" for (stem, end), first in product(_LAST, _FIRST)]
_TOWNS = product(["North", "South", "Port", "Lake", "New"], ["Alder", "Elm", "Rowan", "Yew"])
_GOODS = product(["solar", "steel", "paper", "glass"], ["panels", "pipes", "boxes", "tiles"])

# Relation -> the objects that it can have, and the most that are true of one company.
_RELATIONS = {
    "headquartered_in": ([" ".join(words) for words in _TOWNS], 1),
    "founded_in": ([str(year) for year in range(1950, 2021)], 1),
    "founded_by": (_PEOPLE, 2),
    "makes": ([" ".join(words) for words in _GOODS], 3),
}
SINGLE_VALUED = tuple(relation for relation, (_, most) in _RELATIONS.items() if most == 1)

_READERS_PER_COMPANY = 6  # However many extractors there are, only a few cover each company.
_WRONG_OBJECTS = 3  # Wrong objects per slot. They are few, so extractors share mistakes.


@dataclass(frozen=True)
class _Extractor:
    """Simulates an extractor that misses some true facts and reports some wrong ones."""

    name: str
    recall: float
    error_rate: float
    scale: float | None  # Its confidence is multiplied by this. With None, it gives no confidence.
    lower_case: bool

    @classmethod
    def numbered(cls, number: int) -> "_Extractor":
        """Return the extractor with this number.

        It is the same in every sample, so that a model trained on one sample fits another.
        """
        recall, error_rate, scale = [
            (0.8, 0.1, 1.0),
            (0.65, 0.25, 100.0),
            (0.5, 0.1, None),
            (0.7, 0.6, 1.0),
            (0.4, 0.8, 1.0),
        ][number % 5]
        return cls(f"e{number + 1}", recall, error_rate, scale, lower_case=number % 5 == 3)

    def read(self, true: list[str], wrong: list[str], random: Random) -> Iterator[Row]:
        """Yield extractions for one slot: some of the true objects, and maybe a wrong one."""
        found = [(text, 0.7) for text in true if random.random() < self.recall]
        if random.random() < self.error_rate:
            found.append((random.choice(wrong), 0.45))
        for text, usual in found:
            confidence = min(max(random.gauss(usual, 0.18), 0.01), 1)
            start = random.randrange(2000)
            yield {
                "object": text.lower() if self.lower_case else text,
                "confidence": f"{confidence * self.scale:.2f}" if self.scale else "",
                "start": str(start),
                "end": str(start + len(text)),
            }


def generate_facts(subjects: int, extractors: int, seed: int) -> tuple[list[Row], list[Row]]:
    """Return rows of extractions, about 30 a company, and a label for each distinct fact."""
    random = Random(seed)
    everyone = [_Extractor.numbered(number) for number in range(extractors)]
    facts, labels = [], []
    for number in range(subjects):
        readers = random.sample(everyone, min(extractors, _READERS_PER_COMPANY))
        for relation, (objects, most) in _RELATIONS.items():
            slot = {"subject": f"c{number}", "relation": relation}
            drawn = random.sample(objects, random.randint(1, most) + _WRONG_OBJECTS)
            true, wrong = drawn[_WRONG_OBJECTS:], drawn[:_WRONG_OBJECTS]
            rows = [
                {"extractor": reader.name, **slot, **row, "doc": f"d{number}-{random.randrange(4)}"}
                for reader in readers
                for row in reader.read(true, wrong, random)
            ]
            extracted = {row["object"].lower() for row in rows}
            facts += rows
            labels += [
                {**slot, "object": text, "correct": str(int(text in true))}
                for text in drawn
                if text.lower() in extracted
            ]
    return facts, labels
