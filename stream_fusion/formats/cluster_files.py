"""Files of which records belong together: a run of entity resolution, or the topic's items."""

from collections.abc import Iterator

from stream_fusion.config import Config
from stream_fusion.formats.ids import check_ids
from stream_fusion.formats.messages import parse_identity
from stream_fusion.formats.tables import Source, at_line, read_rows
from stream_fusion.formats.times import row_stamp
from stream_fusion.fusion.changes import IdentityChange


def read_identity(path: Source, config: Config) -> Iterator[IdentityChange]:
    for number, (line, cells) in enumerate(read_rows(path, (), ())):
        with at_line(path, line):
            change = parse_identity(cells, row_stamp(number, None))
            check_ids(change, config.real_ids)
        yield change
