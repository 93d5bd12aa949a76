"""Path compression, as in a union-find structure, keeps runs from building long merge chains.

Every night's run can add one merge to a chain, and the engine follows only so many of them.
"""

from collections import defaultdict
from collections.abc import Container, Mapping

from stream_fusion.core import limits

# The other half is left for stewards' joins, and for merges that workers apply out of order.
LONGEST_CHAIN = limits.MERGES_IN_A_CHAIN // 2


def shortcuts(merges: Mapping[str, str], fixed: Container[str] = ()) -> dict[str, str]:
    """Return the ids that must merge straight into their final survivor, each with that survivor.

    The ids in `fixed` keep their merge. So do ids in a circle, since they have no survivor.

    >>> chain = {f"c{n + 1}": f"c{n}" for n in range(LONGEST_CHAIN + 2)}
    >>> shortcuts(chain) == {f"c{LONGEST_CHAIN + 1}": "c0"}
    True
    """
    absorbed = defaultdict(list)
    for name, survivor in merges.items():
        absorbed[survivor].append(name)
    found = {}
    pending = [(survivor, survivor, 0) for survivor in absorbed.keys() - merges.keys()]
    while pending:
        name, survivor, distance = pending.pop()
        if distance > LONGEST_CHAIN and name not in fixed:
            found[name], distance = survivor, 1
        pending += ((merged, survivor, distance + 1) for merged in absorbed.get(name, ()))
    return dict(sorted(found.items()))
