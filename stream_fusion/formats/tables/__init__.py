"""Read and write tables, whatever their rows mean.

`reader.open_table` opens CSV, a workbook or Parquet as a `table.Table`, whose cells come in
columns that PyArrow has dictionary-encoded. A data frame becomes one too. JSON Lines and dicts have
no header, and so come as rows. `writer.write_table` writes CSV, a workbook or Parquet.
"""
