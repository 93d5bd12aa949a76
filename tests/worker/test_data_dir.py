import json
from contextlib import suppress

import pytest
from rocksdict import Options, Rdict

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.store import StoreError
from stream_fusion.stream.ports import Partition
from stream_fusion.stream.topology import TopicLayout, Topics
from stream_fusion.worker import data_dir
from stream_fusion.worker.data_dir import DataDir
from stream_fusion.worker.rocksdb import RocksDatabase
from tests.support.kafka.harness import eventually

TOPICS, LAYOUT = Topics("fusion"), TopicLayout(2, {"topic": "id"}, {})
OURS, THEIRS = (Partition(TOPICS.changelogs["entities"], number) for number in range(2))


def test_tables_outlast_a_restart_and_those_of_other_workers_go_in_time(tmp_path, monkeypatch):
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    for partition in OURS, THEIRS:
        folder.open(partition).write({b"key": b"%d" % partition.number})
    folder.tidy([OURS])
    folder.close()
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    assert [folder.open(partition).get(b"key") for partition in (OURS, THEIRS)] == [b"0", b"1"]
    monkeypatch.setattr(data_dir, "_ABANDONED_SECONDS", 0)
    folder.tidy([OURS])
    assert [folder.open(partition).get(b"key") for partition in (OURS, THEIRS)] == [b"0", None]


def test_the_tables_of_format_1_move_in_whole(tmp_path):
    (tmp_path / "fusion").mkdir()
    identity = tmp_path / "fusion/identity.json"
    identity.write_text(json.dumps({"format": 1, "topics": LAYOUT.ids, "worker": "w"}))
    entries = {b"%05d" % number: b"value" for number in range(10_001)}
    with Rdict(str(tmp_path / "fusion/entities-1"), Options(raw_mode=True)) as old:
        for key, value in entries.items():
            old[key] = value
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    assert (folder.worker_id, dict(folder.open(THEIRS).scan(b""))) == ("w", entries)
    assert [each.name for each in folder.folder.glob("*/")] == ["tables"]
    assert json.loads(identity.read_text())["format"] == 3


def test_a_folder_of_format_2_opens_as_it_is(tmp_path):
    (tmp_path / "fusion").mkdir()
    identity = '{"format": 2, "topics": {"topic": "id"}, "worker": "w"}'
    (tmp_path / "fusion/identity.json").write_text(identity)
    (tmp_path / "fusion/compacted").touch()
    with Rdict(str(tmp_path / "fusion/tables"), Options(raw_mode=True)) as stored:
        stored.create_column_family("entities-1", Options(raw_mode=True))[b"key"] = b"value"
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    assert (folder.worker_id, folder.open(THEIRS).get(b"key")) == ("w", b"value")
    assert folder.compaction(3600) is None
    assert (tmp_path / "fusion/identity.json").read_text() == identity.replace("2", "3")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "fusion").mkdir()
    (tmp_path / "fusion/identity.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(FusionError, match="newer release"):
        DataDir(tmp_path, TOPICS, LAYOUT)


def test_a_table_scans_in_order_and_names_its_failure(tmp_path):
    store = RocksDatabase(tmp_path).open("table")
    store.write({b"a2": b"2", b"a1": b"1", b"a3": b"3", b"b": b"4"})
    store.write({b"a3": None})
    assert list(store.scan(b"a")) == [(b"a1", b"1"), (b"a2", b"2")]
    assert list(store.scan(b"a", start=b"a2")) == [(b"a2", b"2")]
    with pytest.raises(StoreError, match="restored from Kafka"):
        RocksDatabase(tmp_path)


def holds(folder, marker):
    with suppress(FileNotFoundError):
        return any(marker in file.read_bytes() for file in folder.rglob("*.sst"))
    return True


def test_a_removed_table_leaves_the_disk_though_a_task_still_knows_it(tmp_path):
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    (table := folder.open(THEIRS)).write({b"key": b"secret"})
    table.flush()
    assert holds(tmp_path, b"secret")
    folder.tidy([OURS], most_seconds=0)
    eventually(lambda: not holds(tmp_path, b"secret"), 20)


def test_a_compaction_takes_deleted_values_off_the_disk_once_per_period(tmp_path):
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    (table := folder.open(OURS)).write({b"gone": b"secret", b"other": b"kept"})
    folder.compaction(0)()
    assert holds(tmp_path, b"secret")
    table.write({b"gone": None})
    folder.compaction(0)()
    eventually(lambda: not holds(tmp_path, b"secret"), 20)
    assert table.get(b"other") == b"kept"
    folder.close()
    assert DataDir(tmp_path, TOPICS, LAYOUT).compaction(3600) is None


def test_tables_may_be_removed_and_closed_while_a_compaction_has_them(tmp_path):
    folder = DataDir(tmp_path, TOPICS, LAYOUT)
    folder.open(OURS).write({b"key": b"kept"})
    folder.open(THEIRS).write({b"key": b"secret"})
    compact = folder.compaction(0)
    folder.remove(THEIRS)
    folder.close()
    compact()
    assert (holds(tmp_path, b"kept"), holds(tmp_path, b"secret")) == (True, False)
