"""Record fusion: on a file, on the stream, and in a large cluster."""

import subprocess
import time
from itertools import islice
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from benchmarks.inputs import updates_of
from benchmarks.latency import (
    RUN_SECONDS,
    percentiles,
    steady_latencies,
    traced_config,
    transaction_round_trip,
)
from benchmarks.rig import PEERS, messages_of, report
from stream_fusion.core.config import Config
from stream_fusion.engine.entities.table import EntityTable
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.worker.packed_table import PackedTable
from stream_fusion.worker.rocksdb import RocksDatabase
from tests.support.kafka.harness import COMMAND

EXAMPLE_MODEL = "models/records"
LATENCY_RATE = 2000
UPDATES = 50_000


def file(rig, options):
    out, records = rig.folder / "out.jsonl", options.input.records
    commands = (
        [*COMMAND, "fuse", records, "--model", options.input.model, "--out", out],
        [PEERS, Path(__file__).with_name("duckdb_vote.py"), records, out],
    )
    runs = [
        [_timed(subprocess.run, c, check=True, capture_output=True) for c in commands]
        for _ in range(3)
    ]
    ours, peer = map(min, zip(*runs, strict=True))
    report("`fuse`, against DuckDB", f"{ours:.1f} s", f"{peer:.2f} s", ours / peer, "at most 8")


def stream(rig, options):
    """A shuffled first load and then updates, one record to a message, for us and for the peer."""
    loads = {"A shuffled first load": options.input.shuffled()}
    loads["Updates to random records"] = updates_of(options.input.items, UPDATES)

    def rates(service, process):
        return [rig.rate(service, process, messages_of(i, 1), len(i)) for i in loads.values()]

    def our_rates(*more):
        with rig.service() as service:
            worker_options = "--model", options.input.model, *more
            found = rates(service, rig.worker(service, *worker_options).ready().process)
            assert service.dead_letters() == []
            return found, rig.restore_seconds(service, *worker_options)

    with rig.service() as service, rig.peer(service) as process:
        peers = rates(service, process)
    (ours, restoring), (unwatched, _) = our_rates(), our_rates("--learning", "off")
    for name, run, peer in zip(loads, ours, peers, strict=True):
        report(f"{name}, against Quix Streams", run, peer, run.rate / peer.rate, "at least 1")
    ratio = ours[1].rate / unwatched[1].rate
    report("Updates, against `--learning off`", ours[1], unwatched[1], ratio, "at least 0.9")
    loading = len(options.input.items) / ours[0].rate
    figures = f"{restoring:.1f} s", f"{loading:.1f} s", restoring / loading
    report("Restoring a wiped worker, against the first load", *figures)


def latency(rig, options):
    items = options.input.items
    with rig.service() as service:
        config = traced_config(service)
        worker = rig.worker(service, "--model", options.input.model, "--config", config).ready()
        rig.rate(service, worker.process, messages_of(items, 100), len(items))
        updates = updates_of(items, LATENCY_RATE * RUN_SECONDS)
        ours, p99 = percentiles(steady_latencies(rig, service, updates, LATENCY_RATE))
        plain = transaction_round_trip(rig, service)
    measure = f"Latency at {LATENCY_RATE:,} updates a second, against a committed hop"
    report(measure, ours, f"p50 {plain * 1000:.1f} ms", p99 / 1000 / plain, "at most 25")


def big_cluster(rig, options):
    """The engine and RocksDB alone: Kafka's cost does not depend on a cluster's size."""
    config, seconds = Config(), []
    fuser = Fuser(load_record_model(options.input.model), config)
    changes = list(islice(read_records(options.input.records, config), 10_020))
    changes = [replace(change, cluster_id="one") for change in changes]
    database, engine = RocksDatabase(rig.folder / "clusters"), EntityTable(fuser, Schema())
    for size in 10_000, 1000:
        store = PackedTable(database.open(str(size)))
        store.write(engine.apply([(store, changes[:size])])[0].writes)
        seconds.append(median(_timed(engine.apply, [(store, [each])]) for each in changes[-20:]))
    database.close()
    figures = (f"{time * 1000:.0f} ms" for time in seconds)
    report(
        "One update, cluster of 10,000 against 1,000",
        *figures,
        seconds[0] / seconds[1],
        "at most 12",
    )


def _timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began
