"""The shortcut must never overrule the parsers."""

import ast
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from stream_fusion.samples.customers import Customers
from stream_fusion.values.differences import plainly_differ
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Kind, is_same_value

KINDS = "auto", "boolean", "street", "company", "name", "list", "postcode", "phone"


def test_no_spellings_of_one_value_plainly_differ():
    """It takes all the texts with which the parsers are tested."""
    nodes = ast.walk(ast.parse(Path(__file__).with_name("test_kinds.py").read_text()))
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    alike = []
    for kind in map(Kind, KINDS):
        by_form = defaultdict(list)
        for text in sorted(texts):
            meaning = interpret(kind, text)
            for form in () if meaning.is_placeholder else (meaning.canonical, *meaning.partial):
                by_form[form].append((text, meaning))
        pairs = (pair for found in by_form.values() for pair in combinations(found, 2))
        alike += ((one, other) for (one, a), (other, b) in pairs if is_same_value(a, b))
    assert len(alike) > 300
    assert {pair for pair in alike if plainly_differ(*pair)} == set()


def test_most_real_changes_plainly_differ():
    customers = Customers(1, 0)
    for attribute in "name", "email", "phone", "born", "limit", "town":
        pairs = [(customers.draw(attribute), customers.draw(attribute)) for _ in range(100)]
        assert sum(plainly_differ(*pair) for pair in pairs) > 90
