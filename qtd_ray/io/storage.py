"""Local paths and object-store URIs alike, through `pyarrow.fs`."""

from __future__ import annotations

import errno
import os
import posixpath
import re
import secrets
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from urllib.parse import quote

import pyarrow as pa
from pyarrow.fs import FileSystem, FileType, LocalFileSystem, copy_files

from qtd_ray.io.permissions import PRIVATE, PUBLIC, Permissions

Location = str | os.PathLike[str]
"""A local path, or a URI such as `s3://bucket/key`."""

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The errors that are surely the output's. While it is written, others may come from whatever makes its content."""


def resolve(location: Location) -> tuple[FileSystem, str]:
    """The file system of a location, and the absolute path within it, which has `/` between its names on any system.

    `s3://` honours `AWS_ENDPOINT_URL`.
    """
    text = os.fspath(location)
    if "://" not in text:
        return LocalFileSystem(), Path(text).expanduser().resolve().as_posix()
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
def replacing(location: Location, limit: Permissions = PUBLIC) -> Iterator[pa.NativeFile]:
    """Write a file that appears whole on success, and is durable by then. On failure, what was there stays.

    Args:
        limit: The most that a local file may allow. Within it, a file that is replaced keeps its permissions.
    """
    filesystem, path = _target(location)
    if isinstance(filesystem, LocalFileSystem):
        with naming(location, NO_ROOM), _draft(location, Path(path), limit) as (draft, stream):
            # The caller may close the stream, so the file is synced through a descriptor of its own.
            with stream, os.fdopen(os.dup(stream.fileno()), "wb") as file:
                yield stream
                os.fsync(file)
            draft.replace(path)
            _sync_folder(draft.parent)
    else:
        # An object appears only once its upload is complete. Moving a draft would copy it, which S3 limits to 5 GB.
        with TemporaryDirectory() as folder, naming(f"{location} by way of {gettempdir()}", NO_ROOM):
            with pa.OSFile(spool := Path(folder, "object").as_posix(), "wb") as stream:
                yield stream
            with naming(location):
                copy_files(spool, path, LocalFileSystem(), filesystem, use_threads=False)


def check_writable(location: Location) -> None:
    """Fail now if `replacing` would fail after the long work that fills the file."""
    filesystem, path = _target(location)
    if isinstance(filesystem, LocalFileSystem):
        with _draft(location, Path(path), PUBLIC):
            return
    with naming(location):
        filesystem.open_output_stream(probe := posixpath.join(posixpath.dirname(path), _draft_name())).close()
    with suppress(OSError):
        filesystem.delete_file(probe)


def check_replaceable(location: Location, mark: bytes) -> None:
    """Refuse a file that the user did not name, unless a match of ``mark`` near its start shows it to be ours."""
    filesystem, path = _target(location)
    if filesystem.get_file_info(path).is_file:
        with filesystem.open_input_stream(path, compression=None) as stream:
            if not re.search(mark, stream.read(1024)):
                raise FileExistsError(f"{location} is in the way, and qtd-ray did not write it: choose another --out")


@contextmanager
def naming(location: Location, only: Container[int | None] | None = None) -> Iterator[None]:
    """Say which file could not be written: after any error of the system, or ``only`` after those of some numbers."""
    try:
        yield
    except OSError as error:
        if only is not None and error.errno not in only:
            raise
        raise OSError(f"cannot write {location}: {os.strerror(error.errno) if error.errno else error}") from error


def _target(location: Location) -> tuple[FileSystem, str]:
    filesystem, path = resolve(location)
    if filesystem.get_file_info(path).type not in (FileType.File, FileType.NotFound):
        raise OSError(f"cannot write {location}: it is a folder or a device; name a file")
    return filesystem, path


@contextmanager
def _draft(location: Location, target: Path, limit: Permissions) -> Iterator[tuple[Path, pa.NativeFile]]:
    """An empty file beside the target, which is gone afterwards. At no time is it more open than the target will be."""
    draft = target.with_name(_draft_name())
    with ExitStack() as stack:
        with naming(location):
            permissions = (Permissions.of(target) if target.exists() else PUBLIC).within(limit)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.touch((PUBLIC if permissions == PUBLIC else PRIVATE).mode, exist_ok=False)
            stack.callback(draft.unlink, missing_ok=True)
            stream = stack.enter_context(pa.OSFile(str(draft), "wb"))
            if permissions != PUBLIC:
                permissions.apply(draft)
        yield draft, stream


def _draft_name() -> str:
    """A hidden name, since readers of folders skip hidden files."""
    return f".{secrets.token_hex(8)}.partial"


def _sync_folder(folder: Path) -> None:
    """Make a rename durable, where the system can: Windows and some network file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
