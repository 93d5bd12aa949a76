"""Matches the names of columns, attributes and sources, however people spell them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache


@lru_cache(16_384)
def name_key(name: str) -> str:
    """Return the name without its case and without the gaps between its words.

    >>> name_key("Cluster ID") == name_key("cluster_id") == name_key("clusterId")
    True
    """
    return re.sub(r"[\s_-]+", "", name.casefold())


def first_respelled(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two names that look like spellings of one, if there are any.

    >>> first_respelled(["ERP", "crm", "ERP", "erp"])
    ('ERP', 'erp')
    """
    first: dict[str, str] = {}
    pairs = ((first.setdefault(name_key(name), name), name) for name in names)
    return next(((other, name) for other, name in pairs if other != name), None)


class KnownNames:
    """Maps other spellings of a name to the known one, or to the first of several known.

    >>> known = KnownNames(["city", "zip"])
    >>> known.respellings(["CITY", "zip", "Phone"])
    {'CITY': 'city'}
    >>> known.header(["CITY", "Zip", "zip"])
    ['city', 'Zip', 'zip']
    """

    def __init__(self, names: Iterable[str], weaker: Iterable[str] = ()) -> None:
        """The `weaker` names are known only where they are no spelling of the others."""
        names = list(names)
        self._by_key = {name_key(name): name for name in reversed([*names, *weaker])}
        self._exact = {*names, *self._by_key.values()}

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def knows(self, name: str) -> bool:
        """Return whether the name is a spelling of a known name."""
        return name_key(name) in self._by_key

    def usual(self, name: str) -> str:
        """Return the known spelling of the name, or the name itself if it is unknown."""
        return name if name in self._exact else self._by_key.get(name_key(name), name)

    def respellings(self, names: Iterable[str]) -> dict[str, str]:
        """Map each name that differs from its known spelling to that spelling."""
        return {name: usual for name in names if (usual := self.usual(name)) != name}

    def header(self, names: Sequence[str]) -> list[str]:
        """Return the names in their known spelling, unless another of them already has it."""
        header = list(names)
        for name, usual in self.respellings(names).items():
            if usual not in header:
                header[header.index(name)] = usual
        return header
