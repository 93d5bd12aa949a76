"""Parses denial constraints from the config's text, such as these.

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
from stream_fusion.core.names import KnownNames

_OPERATORS = {name: name for name in ("=", "!=", "<", "<=", ">", ">=")} | {"==": "=", "<>": "!="}
_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|(?P<number>-?\d+(?:\.\d+)?(?!\w))"""
    r"|(?:[tT](?P<record>\d+)\.)?(?P<name>`[^`]+`|\w+)|->|[<>=!]+|\S|$"
)


@dataclass(frozen=True)
class Field:
    """A field is an attribute of one of the two records that a constraint compares."""

    record: int  # 0 for t1, 1 for t2.
    attribute: str


@dataclass(frozen=True)
class Predicate:
    """A predicate compares a field with another field or with a constant."""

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
        """Return the attribute if the constraint checks one value alone, or else None."""
        first, *others = self.fields
        return first.attribute if all(field == first for field in others) else None

    @property
    def dependency(self) -> tuple[list[str], str] | None:
        """Return both sides if this is a functional dependency (`a, b -> c`), or else None."""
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
    """Parse the rules into constraints, and check their names if `attributes` is given.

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
    """Parses one rule by recursive descent."""

    def __init__(self, number: int, text: str, attributes: list[str] | None) -> None:
        self._number, self._text, self._attributes = number, text, attributes
        self._tokens = _TOKEN.finditer(text)
        self._token = next(self._tokens)

    def rule(self) -> list[Constraint]:
        """Parse the whole rule. A dependency gives a constraint for each name on its right."""
        constraints = [self._denial()] if self._accept("not") else self._dependencies()
        if self._token[0]:
            self._fail("The rule should end here")
        return constraints

    def _denial(self) -> Constraint:
        """Parse the `(a < b and ...)` that follows `not`."""
        self._expect("(", "Expected `(` after `not`")
        predicates = [self._predicate()]
        while self._accept("and"):
            predicates.append(self._predicate())
        self._expect(")", "Expected `and` or `)`")
        return Constraint(tuple(predicates))

    def _dependencies(self) -> list[Constraint]:
        """Parse `a, b -> c, d` into one denial constraint for each name on the right."""
        given = self._names()
        self._expect("->", "Expected `->`. A rule is `a -> b`, or `not(a < b and ...)`")
        same = [Predicate(Field(0, name), "=", Field(1, name)) for name in given]
        return [
            Constraint((*same, Predicate(Field(0, name), "!=", Field(1, name))))
            for name in self._names()
        ]

    def _names(self) -> list[str]:
        """Parse attribute names that are separated by commas."""
        names = [self._field().attribute]
        while self._accept(","):
            names.append(self._field().attribute)
        return names

    def _predicate(self) -> Predicate:
        """Parse one comparison, such as `t1.zip = t2.zip` or `employees < 0`."""
        left = self._field()
        if self._token[0] not in _OPERATORS:
            self._fail("Expected one of =, !=, <, <=, > and >=")
        operator = _OPERATORS[self._advance()[0]]
        if self._token["text"]:
            return Predicate(left, operator, self._advance()[0][1:-1].strip())
        right = self._advance()[0] if self._token["number"] else self._field()
        return Predicate(left, operator, right)

    def _field(self) -> Field:
        """Parse an attribute name, with or without `t1.` or `t2.` before it."""
        if not self._token["name"]:
            self._fail("Expected an attribute. A constant goes on the right of its comparison")
        if self._token["record"] not in (None, "1", "2"):
            self._fail("A rule can compare two records at most, t1 and t2")
        attribute = self._attribute(self._token["name"].strip("`"))
        return Field(int(self._advance()["record"] or 1) - 1, attribute)

    def _attribute(self, name: str) -> str:
        """Return the known spelling of the name. Fail if there is no such attribute."""
        if self._attributes is None:
            return name
        attribute = KnownNames(self._attributes).usual(name)
        if attribute not in self._attributes:
            known = ", ".join(map(repr, self._attributes))
            self._fail(f"There is no such attribute. Quote a constant, or use one of {known}")
        return attribute

    def _advance(self) -> re.Match[str]:
        """Consume the current token and return it."""
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def _accept(self, word: str) -> bool:
        """Consume the current token if it is this word, and return whether it was."""
        return self._token[0].lower() == word and bool(self._advance())

    def _expect(self, word: str, problem: str) -> None:
        """Consume this word, or fail with the given problem."""
        if not self._accept(word):
            self._fail(problem)

    def _fail(self, problem: str) -> NoReturn:
        """Raise an error that shows the rule and points at the current token."""
        pointer = " " * self._token.start() + "^"
        raise FusionError(
            f"constraints, rule {self._number}: {problem}.\n    {self._text}\n    {pointer}"
        )
