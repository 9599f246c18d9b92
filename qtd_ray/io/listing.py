"""From a file, a folder or a glob to the files of one table, and from a file's name to its format."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from urllib.parse import unquote

from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType

from qtd_ray.io.storage import Location, resolve

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xlsx",
    ".ods": "xlsx",
    ".npy": "npy",
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_HIDDEN = r"/([_.]|~\$)"


def format_of(path: str) -> tuple[str | None, str | None]:
    """The format and the compression that a file's name declares.

    >>> format_of("loans.CSV.gz"), format_of("loans.txt")
    (('csv', 'gzip'), (None, None))
    """
    name = PurePosixPath(path.lower())
    compression = COMPRESSIONS.get(name.suffix)
    return FORMATS.get((name.with_suffix("") if compression else name).suffix), compression


def list_files(location: Location) -> tuple[FileSystem, str, list[FileInfo]]:
    """The file system, the folder that the search started from, and the table's files in order of name."""
    filesystem, path = resolve(location)
    wildcard = re.search(r"[*?\[]", path)
    # On Windows a name with a wildcard is an error to Arrow, and merely absent to Python.
    is_glob = wildcard and filesystem.type_name == "local" and not os.path.lexists(path)
    info = FileInfo(path, FileType.NotFound) if is_glob else filesystem.get_file_info(path)
    if info.type == FileType.File:
        return filesystem, path.rpartition("/")[0], [info]
    if info.type == FileType.Directory:
        root, files = path, [file for file in _visible(filesystem, path) if format_of(file.path)[0]]
    elif info.type == FileType.NotFound and wildcard:
        root = path[: wildcard.start()].rpartition("/")[0]
        pattern = path[len(root) + 1 :].split("/")
        files = _visible(filesystem, root, recursive=len(pattern) > 1)
        files = [file for file in files if _matches(file.path[len(root) + 1 :].split("/"), pattern)]
    elif info.type == FileType.NotFound:
        raise FileNotFoundError(f"{location} does not exist")
    else:
        raise OSError(f"{location} is a pipe or a device, and a table is read more than once: save it to a file")
    if not files:
        raise FileNotFoundError(f"{location} holds no table: looked for {', '.join(FORMATS)} files")
    if len(formats := {format_of(file.path)[0] or "csv" for file in files}) > 1:
        raise ValueError(f"{location} mixes {' and '.join(sorted(formats))} files: choose with a glob like '*.csv'")
    return filesystem, root, sorted(files, key=lambda file: file.path)


def would_read(location: str, path: str) -> bool:
    """Whether a file at `path` would be read as part of the file, folder or glob `location`. Both are resolved.

    >>> would_read("/data", "/data/new.csv"), would_read("/data", "/data/model.qtd"), would_read("/*.csv", "/a.csv")
    (True, False, True)
    """
    location, path = location.rstrip("/"), path.rstrip("/")
    inside = path.startswith(f"{location}/") and format_of(path)[0] and not re.search(_HIDDEN, path[len(location) :])
    return bool(inside) or location == path or _matches(path.split("/"), location.split("/"))


def partition_of(path: str, root: str) -> dict[str, str | None]:
    """The columns that Hive-style folders below `root` hold in their names.

    >>> partition_of("/data/year=2021/city=New%20York/part-0.parquet", "/data")
    {'year': '2021', 'city': 'New York'}
    """
    pairs = (folder.split("=", 1) for folder in path[len(root) :].split("/")[:-1] if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _visible(filesystem: FileSystem, root: str, recursive: bool = True) -> list[FileInfo]:
    """The files below a folder, without manifests, markers, drafts and Excel's lock files."""
    found = filesystem.get_file_info(FileSelector(root or "/", allow_not_found=True, recursive=recursive))
    return [file for file in found if file.is_file and not re.search(_HIDDEN, file.path[len(root) :])]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not pattern or not parts:
        return parts == pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern) or pattern == ["**"]
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
