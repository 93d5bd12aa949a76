"""Read files of records, of clusters and of true values.

A records file passes through four steps, each in its own module:

1. `reader` reads one file into a `RecordTable`, with its columns sorted by `column_roles`.
2. `checked_rows` parses and checks that table's ids, times and deletes.
3. `inputs` does both for each of a command's files, names their sources, and joins their rows.
4. `record_file` finds each record's current row, and builds a batch to score or changes to send.

Callers use `RecordFile`, the last step. `entity_excerpt` feeds it the rows of just one entity.
"""
