"""Normalizes the names of attributes and sources, so that they can be compared."""

import re
from functools import lru_cache


@lru_cache(16_384)
def name_key(name: str) -> str:
    """Return the name without its case and without the gaps between its words.

    >>> name_key("Cluster ID") == name_key("cluster_id") == name_key("clusterId")
    True
    """
    return re.sub(r"[\s_-]+", "", name.casefold())
