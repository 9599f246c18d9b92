"""Which MLflow store to use."""

from __future__ import annotations

import os
from pathlib import Path

_SQLITE = "sqlite:///"


def tracking_uri() -> str:
    """``MLFLOW_TRACKING_URI``, or else ``mlflow.db`` in the current folder, where ``mlflow ui`` looks."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{Path('mlflow.db').absolute()}"


def database_file(uri: str) -> Path | None:
    """The file behind a SQLite URI."""
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]).absolute() if uri.startswith(_SQLITE) else None


def without_password(uri: str) -> str:
    """``uri`` as it may be shown.

    >>> without_password("postgresql://me:secret@db/mlflow")
    'postgresql://db/mlflow'
    """
    scheme, separator, rest = uri.partition("://")
    host, slash, path = rest.partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + path
