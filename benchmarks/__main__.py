import argparse
import csv
import os
import tempfile
from pathlib import Path

import benchmarks
from benchmarks import commands, facts, records, runs, scale, serving
from benchmarks.rig import Rig
from deploy.kafka.local_kafka import LocalKafka, free_port
from stream_fusion.samples.records import generate_records

MEASURES = {
    "file": records.file,
    "stream": records.stream,
    "latency": records.latency,
    "scale": scale.scale,
    "big-cluster": records.big_cluster,
    "facts": facts.trickle,
    "send-clusters": runs.send_clusters,
    "reading": commands.reading,
    "sparse": commands.sparse,
    "one-entity": commands.one_entity,
    "serve": serving.serve,
}


def main():
    parser = argparse.ArgumentParser(description=benchmarks.__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--records", type=Path, help="a CSV file; by default, generated records")
    parser.add_argument("--model", type=Path, default=Path(records.EXAMPLE_MODEL), help="for it")
    parser.add_argument(
        "--vote",
        default=Path(__file__).with_name("plain_vote.py"),
        help="the baseline script for files",
    )
    parser.add_argument("--clusters", type=int, default=30_000, help="for commands and `serve`")
    parser.add_argument("--entities", type=int, default=1_000_000, help="in the larger table")
    parser.add_argument("--facts", type=int, default=1_000_000, help="in the larger buffer")
    parser.add_argument("--run-records", type=int, default=1_000_000, help="in the larger run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options.records = options.records or generated(folder / "records.csv")
        kafka = LocalKafka(folder / "kafka", free_port())
        kafka.start()
        try:
            print(f"On {os.cpu_count()} cores, shared by the broker, the workers and the load.\n")
            print("| Measure | Ours | Baseline | Ratio | Target |\n|---|---|---|---|---|")
            for name in options.only:
                MEASURES[name](Rig(kafka.address, folder), options)
        finally:
            kafka.stop()


def generated(path):
    rows, _ = generate_records(100_000, seed=2)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


main()
