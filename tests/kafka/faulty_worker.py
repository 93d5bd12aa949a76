"""The real command, with faults that cannot be caused from outside.

FAULTS names those that are on from the start. A file with a fault's name in the folder
FAULT_SWITCHES turns it on for as long as the file is there.
"""

import os
import sys
import threading
import time
from pathlib import Path

from stream_fusion.cli.main import main
from stream_fusion.engine.store import StoreError
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.service.delivery import Writer
from stream_fusion.service.mailbox import Mailbox
from stream_fusion.service.rocks import RocksStore


def faulty(*faults, switches=None):
    """Arguments for `Service.worker`."""
    env = {"FAULTS": ",".join(faults), "FAULT_SWITCHES": str(switches or "")}
    return {"command": [sys.executable, "-m", "tests.kafka.faulty_worker"], "env": env}


def is_on(fault):
    switches = os.environ["FAULT_SWITCHES"]
    return fault in os.environ["FAULTS"].split(",") or (switches and Path(switches, fault).exists())


def fuse(fuser, entities, real=Fuser.fuse):
    while is_on("hang"):
        time.sleep(0.1)
    values = (v for entity in entities for r in entity.records for v in r.values.values())
    if is_on("engine") and "poison pill" in values:
        raise ZeroDivisionError("poison pill")
    return real(fuser, entities)


def write_table(store, writes, real=RocksStore.write):
    while is_on("slow-disk"):
        time.sleep(0.1)
    if is_on("full-disk"):
        raise StoreError("The table failed: no space left on device.")
    real(store, writes)


def write_kafka(writer, messages, real=Writer.write):
    is_output = any(message.topic.endswith(".fused") for message in messages)
    if is_output and is_on("die-before-output"):
        os._exit(9)
    while is_output and is_on("hold-output"):
        Path(os.environ["FAULT_SWITCHES"], "holding").touch()
        time.sleep(0.1)
    if is_on("early-acknowledgement") and messages[0].topic.endswith(".internal.locations"):
        # Says that the messages are safe, and sends them a little later.
        threading.Timer(5, real, [writer, messages]).start()
        return 0
    return real(writer, messages)


if __name__ == "__main__":
    Fuser.fuse, RocksStore.write, Writer.write = fuse, write_table, write_kafka
    if is_on("thread"):
        Mailbox.take = lambda *_: sys.exit()
    main()
