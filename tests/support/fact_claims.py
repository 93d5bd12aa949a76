"""Claims for the fact tests."""

from functools import cache

from stream_fusion.core.config import Config, FactConfig
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.facts.training import train_facts
from stream_fusion.formats.files.fact_files import read_claims
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.samples.facts import SINGLE_VALUED, generate_facts


def config(**facts):
    return Config(facts=FactConfig(**{"single_valued": SINGLE_VALUED} | facts))


CONFIG = config()


def said(extractor, object, confidence=None, subject="c", relation="headquartered_in", via=None):
    return Extraction(subject, relation, object, via, extractor, confidence)


def label(object, correct, subject="c", relation="headquartered_in", via=None):
    return Label(subject, relation, object, via, correct)


def document(object, as_of=None, extractors="abc", subject="c", relation="ceo", doc=None):
    """The rows of some extractors that read one statement alike."""
    fact = {"subject": subject, "relation": relation, "object": object, "as_of": as_of}
    doc = doc or f"{subject} {as_of} {object}"
    return [fact | {"extractor": name, "doc": doc} for name in extractors]


def accepted(verdicts):
    return [verdict.object for verdict in verdicts if verdict.accepted]


@cache
def generated(subjects, extractors=5, seed=1):
    facts, labels = generate_facts(subjects, extractors, seed)
    return read_claims([InMemoryRows("facts", facts)], [InMemoryRows("labels", labels)])


@cache
def training():
    return train_facts(*generated(80, seed=0), CONFIG)


def trained():
    return training().model


METHODS = "no model", "consensus", "classifier"


def setup_of(method):
    """A fact model and a config."""
    return (None, CONFIG) if method == "no model" else (trained(), config(method=method))


def fuser_of(method="no model"):
    return FactFuser(*setup_of(method))


def triple(claim):
    return claim.subject, claim.relation, claim.object.lower()


def f1(verdicts, labels):
    true = {triple(each) for each in labels if each.correct}
    found = {triple(each) for each in verdicts if each.accepted}
    return 2 * len(true & found) / (len(true) + len(found))
