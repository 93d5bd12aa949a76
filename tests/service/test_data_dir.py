import json
import time
from types import SimpleNamespace

import pytest
from stream_fusion.service.logged_table import LoggedTable

from stream_fusion.engine.store import StoreError
from stream_fusion.errors import FusionError
from stream_fusion.service import data_dir
from stream_fusion.service.data_dir import DataDir
from stream_fusion.service.rocks import RocksStore
from stream_fusion.service.topics import TOMBSTONE_SECONDS, Layout, Topics

LAYOUT = Layout(2, {"topic": "id"}, "fused", 2)


@pytest.mark.parametrize(("age", "kept"), [(3600, b"value"), (TOMBSTONE_SECONDS, None)])
def test_a_copy_older_than_the_changelogs_tombstones_starts_empty(tmp_path, age, kept):
    context = SimpleNamespace(data_dir=DataDir(tmp_path, "fusion", LAYOUT), topics=Topics("fusion"))
    store = LoggedTable(context, "entities", 0).store
    store.write({b"key": b"value", b"!restored": json.dumps([1, time.time() - age]).encode()})
    store.close()
    assert LoggedTable(context, "entities", 0).store.get(b"key") == kept


def test_tables_of_other_workers_are_removed_in_time(tmp_path, monkeypatch):
    folder = DataDir(tmp_path, "fusion", LAYOUT)
    ours, theirs = folder.table("entities", 0), folder.table("entities", 1)
    ours.mkdir(), theirs.mkdir()
    folder.tidy([ours])
    assert theirs.exists()
    monkeypatch.setattr(data_dir, "_ABANDONED_SECONDS", -1)
    folder.tidy([ours])
    assert list(folder.folder.glob("*/")) == [ours]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "fusion").mkdir()
    (tmp_path / "fusion/identity.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(FusionError, match="newer release"):
        DataDir(tmp_path, "fusion", LAYOUT)


def test_a_table_scans_in_order_and_names_its_failure(tmp_path):
    store = RocksStore(tmp_path)
    store.write({b"a2": b"2", b"a1": b"1", b"a3": b"3", b"b": b"4"})
    store.write({b"a3": None})
    assert list(store.scan(b"a")) == [(b"a1", b"1"), (b"a2", b"2")]
    assert list(store.scan(b"a", start=b"a2")) == [(b"a2", b"2")]
    with pytest.raises(StoreError, match="restored from Kafka"):
        RocksStore(tmp_path)
