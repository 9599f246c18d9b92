"""Tables in and out: one reader for files, folders and frames, and writers chosen by extension."""

from qtd_ray.table.files.options import ReadOptions
from qtd_ray.table.files.parsing import parse_text
from qtd_ray.table.files.parts import Piece
from qtd_ray.table.files.source import Source, open_source, parse_table, read_table
from qtd_ray.table.files.writing import check_output, stream_bytes, write_table

__all__ = [
    "Piece",
    "ReadOptions",
    "Source",
    "check_output",
    "open_source",
    "parse_table",
    "parse_text",
    "read_table",
    "stream_bytes",
    "write_table",
]
