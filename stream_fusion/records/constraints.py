"""Denial constraints, read from the config's text.

zip -> city, state
not(t1.zip = t2.zip and t1.city != t2.city)
not(employees < 0)
not(country = 'US' and `post code` = '00000')
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from stream_fusion.core.errors import FusionError
from stream_fusion.records.names import KnownNames

_OPERATORS = {name: name for name in ("=", "!=", "<", "<=", ">", ">=")} | {"==": "=", "<>": "!="}
_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|(?P<number>-?\d+(?:\.\d+)?(?!\w))"""
    r"|(?:[tT](?P<record>\d+)\.)?(?P<name>`[^`]+`|\w+)|->|[<>=!]+|\S|$"
)


@dataclass(frozen=True)
class Field:
    record: int  # 0 for t1, 1 for t2.
    attribute: str


@dataclass(frozen=True)
class Predicate:
    left: Field
    operator: str
    right: Field | str  # Text is a constant.

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.left, self.right) if isinstance(self.right, Field) else (self.left,)


@dataclass(frozen=True)
class Constraint:
    """No record, or pair of records, may satisfy all the predicates."""

    predicates: tuple[Predicate, ...]

    @property
    def fields(self) -> list[Field]:
        return [field for predicate in self.predicates for field in predicate.fields]

    @property
    def sole_attribute(self) -> str | None:
        """For a constraint on one value by itself, its attribute."""
        first, *others = self.fields
        return first.attribute if all(field == first for field in others) else None

    @property
    def dependency(self) -> tuple[list[str], str] | None:
        """For a constraint that amounts to `a, b -> c`, its two sides."""
        sides: dict[str, list[str]] = {"=": [], "!=": []}
        for predicate in self.predicates:
            left = predicate.left
            mirrored = Field(1 - left.record, left.attribute)
            if predicate.right != mirrored or predicate.operator not in sides:
                return None
            sides[predicate.operator].append(left.attribute)
        return (sides["="], sides["!="][0]) if sides["="] and len(sides["!="]) == 1 else None


def parse_constraints(
    rules: Iterable[str], attributes: Iterable[str] | None = None
) -> tuple[Constraint, ...]:
    """Names are checked against the attributes, if these are given.

    >>> [constraint.dependency for constraint in parse_constraints(["zip -> city, state"])]
    [(['zip'], 'city'), (['zip'], 'state')]
    """
    known = None if attributes is None else list(attributes)
    return tuple(
        constraint
        for number, rule in enumerate(rules, 1)
        for constraint in _Parser(number, rule, known).rule()
    )


class _Parser:
    def __init__(self, number: int, text: str, attributes: list[str] | None) -> None:
        self._number, self._text, self._attributes = number, text, attributes
        self._tokens = _TOKEN.finditer(text)
        self._token = next(self._tokens)

    def rule(self) -> list[Constraint]:
        constraints = [self._denial()] if self._accept("not") else self._dependencies()
        if self._token[0]:
            self._fail("The rule should end here")
        return constraints

    def _denial(self) -> Constraint:
        self._expect("(", "Expected `(` after `not`")
        predicates = [self._predicate()]
        while self._accept("and"):
            predicates.append(self._predicate())
        self._expect(")", "Expected `and` or `)`")
        return Constraint(tuple(predicates))

    def _dependencies(self) -> list[Constraint]:
        given = self._names()
        self._expect("->", "Expected `->`. A rule is `a -> b`, or `not(a < b and ...)`")
        same = [Predicate(Field(0, name), "=", Field(1, name)) for name in given]
        return [
            Constraint((*same, Predicate(Field(0, name), "!=", Field(1, name))))
            for name in self._names()
        ]

    def _names(self) -> list[str]:
        names = [self._field().attribute]
        while self._accept(","):
            names.append(self._field().attribute)
        return names

    def _predicate(self) -> Predicate:
        left = self._field()
        if self._token[0] not in _OPERATORS:
            self._fail("Expected one of =, !=, <, <=, > and >=")
        operator = _OPERATORS[self._advance()[0]]
        if self._token["text"]:
            return Predicate(left, operator, self._advance()[0][1:-1].strip())
        right = self._advance()[0] if self._token["number"] else self._field()
        return Predicate(left, operator, right)

    def _field(self) -> Field:
        if not self._token["name"]:
            self._fail("Expected an attribute. A constant goes on the right of its comparison")
        if self._token["record"] not in (None, "1", "2"):
            self._fail("A rule can compare two records at most, t1 and t2")
        attribute = self._attribute(self._token["name"].strip("`"))
        return Field(int(self._advance()["record"] or 1) - 1, attribute)

    def _attribute(self, name: str) -> str:
        if self._attributes is None:
            return name
        attribute = KnownNames(self._attributes).usual(name)
        if attribute not in self._attributes:
            known = ", ".join(map(repr, self._attributes))
            self._fail(f"There is no such attribute. Quote a constant, or use one of {known}")
        return attribute

    def _advance(self) -> re.Match[str]:
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def _accept(self, word: str) -> bool:
        return self._token[0].lower() == word and bool(self._advance())

    def _expect(self, word: str, problem: str) -> None:
        if not self._accept(word):
            self._fail(problem)

    def _fail(self, problem: str) -> NoReturn:
        pointer = " " * self._token.start() + "^"
        raise FusionError(
            f"constraints, rule {self._number}: {problem}.\n    {self._text}\n    {pointer}"
        )
