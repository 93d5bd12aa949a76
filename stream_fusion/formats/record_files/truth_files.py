"""Read files of true values."""

from collections.abc import Iterable

from stream_fusion.core.config import Columns, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.names import KnownNames
from stream_fusion.formats.io.file_names import name_of
from stream_fusion.formats.record_files.checked_rows import NO_CLUSTER
from stream_fusion.formats.record_files.reader import read_chunks
from stream_fusion.formats.record_files.record_table import RecordTable, whole_table
from stream_fusion.formats.tables.headers import MissingColumns
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.formats.tables.reader import Source
from stream_fusion.fusion.batching import cells_of
from stream_fusion.records.batch import NO_CLAIM
from stream_fusion.values.meaning import Value

Truth = dict[str, dict[str, Value]]  # Cluster id -> attribute -> the true value.


def read_truth(path: Source, config: Config, attributes: Iterable[str] | None = None) -> Truth:
    """Return the true values of these attributes, or of all, by cluster id.

    A blank cell means that the value is unknown. If a cluster has several rows, a later value wins.
    """
    table = _truth_table(path, config).unguarded()
    columns = table.attributes
    if attributes is not None:
        wanted = dict.fromkeys(attributes)
        named = zip(KnownNames(wanted).header(list(columns)), columns.values(), strict=True)
        columns = {name: column for name, column in named if name in wanted}
        if not columns:
            raise FusionError(
                f"{name_of(path)}: none of its columns is an attribute of the records. "
                f"Name them as in the records: {', '.join(map(repr, wanted))}."
            )
    table.require(table.column("cluster_id").codes != NO_CLAIM, NO_CLUSTER)
    cluster_ids = cells_of(table.column("cluster_id"))
    truth: Truth = {}
    for name, column in columns.items():
        rows, cells = column.filled()
        for row, value in zip(rows.tolist(), cells_of(cells), strict=True):
            truth.setdefault(cluster_ids[row], {})[name] = value
    return truth


def _truth_table(path: Source, config: Config) -> RecordTable:
    """Read a truth file, whose id column is named as in the records or is `cluster_id`.

    The second name is the one that our own exports use.
    """
    named = Config(columns=Columns(cluster_id=config.columns.cluster_id))
    try:
        chunks = list(read_chunks(path, named, ["cluster_id"]))
    except MissingColumns:
        if isinstance(path, InMemoryRows):  # They cannot be read twice.
            raise
        chunks = list(read_chunks(path, Config(), ["cluster_id"]))
    return whole_table(chunks, Config())
