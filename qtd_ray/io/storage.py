"""Local paths and object-store URIs alike, through `pyarrow.fs`."""

from __future__ import annotations

import os
import posixpath
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
from pyarrow.fs import FileSystem, FileType, LocalFileSystem

Location = str | os.PathLike[str]
"""A local path, or a URI such as `s3://bucket/key`."""


def resolve(location: Location) -> tuple[FileSystem, str]:
    """The file system of a location, and the absolute path within it. `s3://` honours `AWS_ENDPOINT_URL`."""
    text = os.fspath(location)
    if "://" not in text:
        return LocalFileSystem(), str(Path(text).expanduser().resolve())
    try:
        return FileSystem.from_uri(quote(text, safe=":/?&=@%"))
    except pa.ArrowException as error:
        raise ValueError(f"cannot open {text}: use a path, or a URI such as s3://bucket/key ({error})") from error


def join(location: Location, *names: str) -> str:
    """A location inside another. A URI's query stays at the end.

    >>> join("s3://bucket/codes/?region=eu-west-1", "part-0.arrow")
    's3://bucket/codes/part-0.arrow?region=eu-west-1'
    """
    text = os.fspath(location)
    base, mark, query = text.partition("?") if "://" in text else (text, "", "")
    return posixpath.join(base, *names) + mark + query


def read_bytes(location: Location) -> bytes:
    """The whole content of a file."""
    filesystem, path = resolve(location)
    found = filesystem.get_file_info(path).type
    if found == FileType.NotFound:
        raise FileNotFoundError(f"{location} does not exist")
    if found == FileType.Directory:
        raise IsADirectoryError(f"{location} is a folder, not a file")
    with filesystem.open_input_stream(path, compression=None) as stream:
        return stream.read()


@contextmanager
def replacing(location: Location) -> Iterator[pa.NativeFile]:
    """Write a file that appears whole on success. On failure, what was there stays."""
    with _draft(location) as (filesystem, draft, path):
        with filesystem.open_output_stream(draft, compression=None) as stream:
            yield stream
        filesystem.move(draft, path)


def check_writable(location: Location) -> None:
    """Fail now if `replacing` would fail after the long work that fills the file."""
    with _draft(location):
        pass


@contextmanager
def _draft(location: Location) -> Iterator[tuple[FileSystem, str, str]]:
    """An empty hidden file beside the target, which is gone afterwards. Readers of folders skip hidden files."""
    filesystem, path = resolve(location)
    if filesystem.get_file_info(path).type not in (FileType.File, FileType.NotFound):
        raise OSError(f"cannot write {location}: it is a folder or a device; name a file")
    folder = posixpath.dirname(path)
    draft = posixpath.join(folder, f".{secrets.token_hex(8)}.partial")
    try:
        if isinstance(filesystem, LocalFileSystem):
            filesystem.create_dir(folder)
        filesystem.open_output_stream(draft).close()
    except OSError as error:
        raise OSError(f"cannot write {location}: {os.strerror(error.errno) if error.errno else error}") from error
    try:
        yield filesystem, draft, path
    finally:
        with suppress(OSError):
            filesystem.delete_file(draft)
