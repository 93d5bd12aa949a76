"""Decide whether each column of a records file is special, an attribute, or ignored.

A special column has a role, such as `cluster_id` or `updated_at`, and is not fused.
"""

from collections.abc import Collection, Iterator, Sequence

from stream_fusion.core.config import Config, FileConfig
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.names import KnownNames

# The names that each special column is found under. The second ones are Splink's.
USUAL_NAMES = {
    "cluster_id": ("cluster_id",),
    "source": ("source", "source_dataset"),
    "record_id": ("record_id", "unique_id"),
    "updated_at": ("updated_at",),
    "deleted": ("deleted",),
}
ID_COLUMNS = ("cluster_id", "source", "record_id")


class ColumnRoles:
    """Maps the header of one records file to special columns and attributes."""

    def __init__(self, config: Config, roles: Collection[str], file_config: FileConfig) -> None:
        """Combine the config's `columns` with the file's settings, which take priority."""
        renamed = KnownNames(file_config.rename.values())
        general = {r: name for r, name in config.columns.chosen.items() if not renamed.knows(r)}
        self.chosen = general | file_config.chosen
        taken = KnownNames(self.chosen.values())
        self._names = {
            role: (self.chosen[role],)
            if role in self.chosen
            else tuple(name for name in usual if not taken.knows(name))
            for role, usual in USUAL_NAMES.items()
            if role in roles
        }
        self._special = KnownNames(name for names in self._names.values() for name in names)
        self._rename, self._renamed = file_config.rename, KnownNames(file_config.rename)
        self._ignored = KnownNames([*config.columns.ignore, *file_config.ignore])
        self.is_mapped = bool(self._renamed or self._ignored)
        self._attributes = KnownNames(config.attribute_names)
        self.seen: set[str] = set()  # The file's own names so far, if it is mapped.

    def headers_for(self, *roles: str) -> Iterator[str]:
        """Yield the header names under which the file may have the columns of these roles."""
        for role in roles:
            ours = KnownNames(self._names[role])
            yield from (given for given, name in self._rename.items() if ours.knows(name))
            yield from self._names[role]

    def mapped(self, header: Sequence[str]) -> dict[str, str]:
        """Map our name for each column to its name in the header, leaving out ignored ones."""
        if not self.is_mapped:
            return dict(zip(header, header, strict=True))
        self.seen.update(header)
        found: dict[str, str] = {}
        for given in header:
            if not self._ignored.knows(given):
                name = self._rename.get(self._renamed.usual(given), given)
                if (other := found.setdefault(name, given)) != given:
                    raise InvalidItem(
                        "bad_field",
                        f"{other!r} and {given!r} would both be {name!r}. Rename or ignore one.",
                    )
        return found

    def split(self, header: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Return the header's names by role for special columns, and by attribute for the rest."""
        mapped = self.mapped(header)
        given = dict(zip(self._special.header(list(mapped)), mapped, strict=True))
        special, is_splink_output = {}, "source_dataset" in given
        for role, names in self._names.items():
            if present := [given[name] for name in names if name in given]:
                # In Splink's output, `source` and `record_id` are among the data's own columns.
                special[role] = mapped.pop(present[-1 if is_splink_output else 0])
        return special, dict(
            zip(self._attributes.header(list(mapped)), mapped.values(), strict=True)
        )
