"""The real command, with faults that cannot be caused from outside.

FAULTS names those that are on from the start. A file with a fault's name in the folder
FAULT_SWITCHES turns it on for as long as the file is there.
"""

import faulthandler
import os
import signal
import sys
import time
from pathlib import Path

from stream_fusion.cli.main import main
from stream_fusion.engine.entities.table import EntityTable
from stream_fusion.engine.facts.buffer import FactBuffer
from stream_fusion.engine.locations import truncation
from stream_fusion.engine.state.store import StoreError
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.kafka.writer import Writer
from stream_fusion.migrations import entities_table
from stream_fusion.stream.loop import Loop
from stream_fusion.web.index import database
from stream_fusion.web.index.indexer import Indexer
from stream_fusion.worker.rocksdb import RocksTable

MIGRATIONS = {
    "die-while-copying": (RocksTable, "flush"),
    "die-while-migrating": (entities_table, "_next_groups"),
    "die-while-counting": (FactBuffer, "count"),
    "die-while-fusing-again": (EntityTable, "fuse_again"),
}
INDEX_MIGRATIONS = {
    "die-while-compressing": (database, "compress"),
    "die-while-reading-again": (Indexer, "apply"),
}


def faulty(*faults, switches=None):
    """Arguments for `Service.worker`."""
    env = {"FAULTS": ",".join(faults), "FAULT_SWITCHES": str(switches or "")}
    return {"command": [sys.executable, "-m", "tests.support.kafka.faulty_worker"], "env": env}


def is_on(fault):
    switches = os.environ["FAULT_SWITCHES"]
    return fault in os.environ["FAULTS"].split(",") or (switches and Path(switches, fault).exists())


def fuse(fuser, entities, real=Fuser.fuse):
    while is_on("hang"):
        time.sleep(0.1)
    values = [v for entity in entities for r in entity.records for v in r.values.values()]
    if is_on("unforeseen"):
        misbehave(values)
    if is_on("engine") and "poison pill" in values:
        raise ZeroDivisionError("poison pill")
    return real(fuser, entities)


def misbehave(values):
    if "segfault" in values:
        os.kill(os.getpid(), signal.SIGSEGV)
    time.sleep(1.5 * values.count("slow"))
    if "endless" in values:
        time.sleep(10**6)
    if "busy in C" in values:
        sum(range(10**15))  # No other thread runs meanwhile.


def write_table(table, writes, real=RocksTable.write):
    while is_on("slow-disk"):
        time.sleep(0.1)
    if is_on("full-disk"):
        raise StoreError("The table failed: no space left on device.")
    real(table, writes)


def hold(fault, messages):
    while is_on(fault) and any(message.topic.endswith(".fused") for message in messages):
        Path(os.environ["FAULT_SWITCHES"], "holding").touch()
        time.sleep(0.1)


def commit(writer, offsets, generation, messages, real=Writer.commit):
    if is_on("die-before-output") and any(each.topic.endswith(".fused") for each in messages):
        os._exit(9)
    hold("hold-before-offsets", messages)
    if is_on("lose-forwards"):
        # Says that the changes for other workers are safe, and never sends them.
        feeds = ".internal.locations", ".internal.entities"
        messages = [m for m in messages if not m.topic.endswith(feeds) or len(m.value) < 20]
    return real(writer, offsets, generation, messages)


def send(writer, messages, real=Writer.send):
    hold("hold-after-offsets", messages)
    return real(writer, messages)


def die_at_second_call(owner, name):
    """What the first call did has then taken effect."""
    real, calls = getattr(owner, name), []

    def call(*arguments, **options):
        if calls:
            os._exit(9)
        calls.append(name)
        return real(*arguments, **options)

    setattr(owner, name, call)


if __name__ == "__main__":
    for fault, method in (MIGRATIONS | INDEX_MIGRATIONS).items():
        if is_on(fault):
            die_at_second_call(*method)
    Fuser.fuse, RocksTable.write, Writer.commit, Writer.send = fuse, write_table, commit, send
    if is_on("die-while-migrating"):
        entities_table.KEYS_PER_STEP = 50
    if is_on("long-sweep"):
        truncation.SWEEP_RECORDS = 1
    if is_on("thread"):
        Loop.process = lambda *_: sys.exit()
    faulthandler.register(signal.SIGUSR1)
    main()
