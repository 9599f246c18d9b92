"""Tables in and out: one reader for files, folders and frames, and writers chosen by extension."""

from qtd_ray.io.options import ReadOptions
from qtd_ray.io.parsing import parse_text
from qtd_ray.io.source import Source, open_source, parse_table, permissions_of, read_table
from qtd_ray.io.writing import check_output, stream_bytes, write_table

__all__ = [
    "ReadOptions",
    "Source",
    "check_output",
    "open_source",
    "parse_table",
    "parse_text",
    "permissions_of",
    "read_table",
    "stream_bytes",
    "write_table",
]
