"""Reads the files that a config names as an attribute's `map`."""

import csv
from pathlib import Path

from msgspec.structs import replace

from stream_fusion.core.config import Config, Scalar
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.text_input import open_text


def with_value_maps(config: Config, folder: Path) -> Config:
    """Return the config with each map's table in place of its file's name."""
    attributes = dict(config.attributes)
    for name, settings in attributes.items():
        if isinstance(settings.map, str):
            try:
                attributes[name] = replace(settings, map=_read_map(folder / settings.map))
            except (FusionError, OSError, csv.Error) as error:
                raise FusionError(f"attributes.{name}.map: {error}") from None
    return replace(config, attributes=attributes)


def _read_map(path: Path) -> dict[str, Scalar]:
    """Read a CSV file of values and their meanings. A header does no harm as one more pair."""
    with open_text(path) as file:
        lines = file.readlines()
    separator = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    table: dict[str, Scalar] = {}
    for number, row in enumerate(csv.reader(lines, delimiter=separator), 1):
        cells = [cell.strip() for cell in row if cell.strip()]
        if cells and len(cells) != 2:
            raise FusionError(f"{path}, row {number}: give two cells, a value and what it means.")
        if cells and table.setdefault(cells[0], cells[1]) != cells[1]:
            raise FusionError(f"{path}, row {number}: this value has two meanings. Keep one.")
    return table
