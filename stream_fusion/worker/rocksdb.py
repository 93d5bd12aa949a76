"""A worker's tables in one RocksDB database, with a column family for each partition."""

import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from rocksdict import BlockBasedOptions, Cache, Options, Rdict, WriteBatch, WriteOptions

from stream_fusion.engine.state.store import Store, StoreError, Writes

# All partitions share these, so memory grows neither with their number nor with the state.
_CACHE_BYTES = _BUFFERS_BYTES = 128 * 2**20
_BUFFER_BYTES = 16 * 2**20


class RocksDatabase:
    """One RocksDB database, whose column families are the tables' partitions."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        table = BlockBasedOptions()
        table.set_block_cache(Cache(_CACHE_BYTES))
        table.set_bloom_filter(10, False)
        table.set_cache_index_and_filter_blocks(True)
        table.set_pin_l0_filter_and_index_blocks_in_cache(True)
        self._options = options = Options(raw_mode=True)
        options.set_block_based_table_factory(table)
        options.set_write_buffer_size(_BUFFER_BYTES)
        options.set_db_write_buffer_size(_BUFFERS_BYTES)
        options.set_memtable_prefix_bloom_ratio(0.02)  # So that a new key costs no search.
        options.set_memtable_whole_key_filtering(True)
        options.set_keep_log_file_num(2)
        options.set_max_open_files(min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, 2**15))
        with _explained(folder):
            names = Rdict.list_cf(str(folder), options) if (folder / "CURRENT").exists() else []
            self._database = Rdict(str(folder), options, dict.fromkeys(names, options))
            self.tables = {name: self._table(name) for name in names if name != "default"}

    def open(self, name: str) -> "RocksTable":
        """Return the table with this name, which is made if it does not exist."""
        if name not in self.tables:
            with _explained(self.folder):
                self._database.create_column_family(name, self._options)
                self.tables[name] = self._table(name)
        return self.tables[name]

    def remove(self, name: str) -> None:
        """Delete a table and its files."""
        with _explained(self.folder):
            self.tables.pop(name).close()  # Its files stay for as long as a handle is open.
            self._database.drop_column_family(name)

    def compaction(self) -> Callable[[], None]:
        """Return a function that flushes and compacts all tables, for another thread to call.

        It has handles of its own, so that a table may be closed or removed meanwhile. It releases
        the GIL.
        """
        with _explained(self.folder):
            families = [self._database.get_column_family(name) for name in self.tables]

        def compact() -> None:
            with _explained(self.folder):
                while families:
                    families.pop().compact_range(None, None)

        return compact

    def close(self) -> None:
        """Write out the buffers and close, so that a restart need not restore them."""
        with _explained(self.folder):
            while self.tables:
                self.tables.popitem()[1].close()
            self._database.close()

    def _table(self, name: str) -> "RocksTable":
        return RocksTable(self._database.get_column_family(name), name, self.folder)


class RocksTable(Store):
    """One partition of a table, in a column family."""

    def __init__(self, family: Rdict, name: str, folder: Path) -> None:
        self._family, self._name, self._folder = family, name, folder
        # The changelog is the write-ahead log: what a crash loses here is read from it again.
        self._write_options = WriteOptions()
        self._write_options.disable_wal = True  # type: ignore[method-assign, assignment]
        self._write_options.memtable_insert_hint_per_batch = True  # Entities come in key order.

    def get(self, key: bytes) -> bytes | None:
        try:
            return self._family.get(key)
        except Exception as error:
            raise _failure(self._folder, error) from None

    def get_many(self, wanted: Sequence[bytes]) -> list[bytes | None]:
        with _explained(self._folder):
            return cast(list[bytes | None], self._family.get(list(wanted)))

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Yield the entries whose keys have this prefix, in key order, from `start` on."""
        try:
            cursor = self._family.iter()
            cursor.seek(max(prefix, start))
            while cursor.valid() and (key := cursor.key()).startswith(prefix):
                yield key, cursor.value()
                cursor.next()
            cursor.status()
        except Exception as error:
            raise _failure(self._folder, error) from None

    def write(self, writes: Writes) -> None:
        """Apply the writes atomically. A value of None deletes its key."""
        with _explained(self._folder):
            batch = WriteBatch(raw_mode=True)
            batch.set_default_column_family(self._family.get_column_family_handle(self._name))
            for key, value in writes.items():
                if value is None:
                    batch.delete(key)
                else:
                    batch.put(key, value)
            self._family.write(batch, self._write_options)

    def size(self) -> int:
        """Return the table's bytes on disk and in memory."""
        properties = "rocksdb.total-sst-files-size", "rocksdb.cur-size-all-mem-tables"
        return sum(self._family.property_int_value(name) or 0 for name in properties)

    def flush(self) -> None:
        with _explained(self._folder):
            self._family.flush()

    def close(self) -> None:
        self._family.close()


def read_database(folder: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield the entries of a database that has only the default column family."""
    with _explained(folder), Rdict(str(folder), Options(raw_mode=True)) as database:
        yield from RocksTable(database, "default", folder).scan(b"")


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """Turn rocksdict's bare `Exception`s into a `StoreError` with a remedy."""
    try:
        yield
    except StoreError:
        raise
    except Exception as error:
        raise _failure(folder, error) from None


def _failure(folder: Path, error: Exception) -> StoreError:
    """Return RocksDB's error as one that names the folder and the remedy."""
    return StoreError(
        f"The tables in {folder} failed: {error}. Check the disk's space and health. If they are "
        "damaged, move the folder aside: they are restored from Kafka."
    )
