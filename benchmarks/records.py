"""Record fusion: on a file, on the stream, and in a large cluster."""

import random
import subprocess
import sys
import time
from itertools import islice
from statistics import median

from msgspec.structs import replace

from benchmarks.latency import percentiles, steady_latencies, traced_config, transaction_round_trip
from benchmarks.rig import items_of, messages_of, report
from stream_fusion.core.config import Config
from stream_fusion.engine.entities.table import EntityTable
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.worker.rocksdb import RocksDatabase
from tests.support.kafka.harness import COMMAND

EXAMPLE_MODEL = "models/records"
BASELINE_MESSAGES = 200_000
LATENCY_RATE = 2000


def file(rig, options):
    out = rig.folder / "out.jsonl"
    commands = (
        [*COMMAND, "fuse", options.records, "--model", options.model, "--out", out],
        [sys.executable, options.vote, options.records, out],
    )
    runs = [
        [_timed(subprocess.run, c, check=True, capture_output=True) for c in commands]
        for _ in range(3)
    ]
    ours, vote = map(min, zip(*runs, strict=True))
    report("`fuse` on the file", f"{ours:.1f} s", f"{vote:.1f} s", ours / vote, "at most 2.5")


def stream(rig, options):
    items = items_of(options.records)
    shuffled = random.Random(0).sample(items, len(items))
    baseline = rig.pass_through_rate(items[:BASELINE_MESSAGES])
    for per_message in 1, 100:
        for order, ordered, floor in ("file order", items, 2.5), ("shuffled", shuffled, 1.8):
            with rig.service() as service:
                messages = messages_of(ordered, per_message)
                run = rig.fusion_rate(service, messages, len(items), "--model", options.model)
                measure = f"One worker, {per_message} per message, {order}"
                ratio = run.rate / baseline.rate
                report(measure, run, baseline, ratio, f"at least {floor}")
                if per_message == 1:
                    _restore(rig, service, options, order, len(items) / run.rate)


def _restore(rig, service, options, order, loading):
    seconds = rig.restore_seconds(service, "--model", options.model)
    measure = f"Restoring a wiped worker against that load, {order}"
    report(measure, f"{seconds:.1f} s", f"{loading:.1f} s", seconds / loading, "at most 0.2")


def latency(rig, options):
    items = items_of(options.records)
    samples = {"file order": items, "shuffled": random.Random(0).sample(items, len(items))}
    for order, sample in samples.items():
        with rig.service() as service:
            config = traced_config(service)
            rig.worker(service, "--model", options.model, "--config", config).ready()
            ours, p99 = percentiles(steady_latencies(rig, service, sample, LATENCY_RATE))
            plain = transaction_round_trip(rig, service)
        measure = f"Latency at {LATENCY_RATE:,} records a second, {order}"
        report(measure, ours, f"p50 {plain * 1000:.1f} ms", p99 / 1000 / plain, "at most 35")


def big_cluster(rig, options):
    """The engine and RocksDB alone: Kafka's cost does not depend on a cluster's size."""
    config, seconds = Config(), []
    fuser = Fuser(load_record_model(options.model), config)
    changes = list(islice(read_records(options.records, config), 10_020))
    changes = [replace(change, cluster_id="one") for change in changes]
    database, engine = RocksDatabase(rig.folder / "clusters"), EntityTable(fuser, Schema())
    for size in 10_000, 1000:
        store = database.open(str(size))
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
