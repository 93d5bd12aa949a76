"""The peer for files: `mode()` by cluster in DuckDB.

Usage: duckdb_vote.py RECORDS.csv OUT.jsonl
"""

import sys

import duckdb

records, out = sys.argv[1:]
rows = duckdb.read_csv(records, all_varchar=True)
attributes = "COLUMNS(lambda c: c NOT IN ('cluster_id', 'source', 'record_id', 'updated_at'))"
duckdb.execute(
    f"COPY (SELECT cluster_id, mode({attributes}) FROM rows GROUP BY cluster_id) "
    "TO $out (FORMAT json)",
    {"out": out},
)
