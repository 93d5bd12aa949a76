import argparse
import os
import tempfile
from pathlib import Path

import benchmarks
from benchmarks import commands, facts, records, released, runs, scale, serving
from benchmarks.inputs import Input
from benchmarks.rig import Rig
from deploy.kafka.local_kafka import LocalKafka, free_port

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
    "released": released.released,
    "serve": serving.serve,
}


def main():
    parser = argparse.ArgumentParser(description=benchmarks.__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--records", type=Path, help="a CSV file; by default, generated customers")
    parser.add_argument("--model", type=Path, help="for that file")
    parser.add_argument("--customers", type=int, default=100_000, help="to generate")
    parser.add_argument("--clusters", type=int, default=30_000, help="for commands and `serve`")
    parser.add_argument("--entities", type=int, default=1_000_000, help="in the larger table")
    parser.add_argument("--facts", type=int, default=1_000_000, help="in the larger buffer")
    parser.add_argument("--run-records", type=int, default=1_000_000, help="in the larger run")
    options = parser.parse_args()
    if bool(options.records) != bool(options.model):
        parser.error("--records and --model go together")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options.input = Input(options.records, options.model)
        if not options.records:
            options.input = Input.generated(folder, options.customers)
        kafka = LocalKafka(folder / "kafka", free_port())
        kafka.start()
        try:
            print(f"On {os.cpu_count()} cores, shared by the broker, the workers and the load.\n")
            print("| Measure | Ours | Baseline | Ratio | Target |\n|---|---|---|---|---|")
            for name in options.only:
                MEASURES[name](Rig(kafka.address, folder), options)
        finally:
            kafka.stop()


main()
