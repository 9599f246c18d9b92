"""Computing an admitted request, and sending its tables as JSON, CSV or Arrow: whole if small, else as a stream."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from fastapi import Response
from fastapi.responses import StreamingResponse

from qtd_ray.cluster.serve.admission import Admitted
from qtd_ray.cluster.serve.batcher import Batcher
from qtd_ray.cluster.serve.config import Limits
from qtd_ray.io import stream_bytes

MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
}


def negotiate(accept: str) -> str:
    """The first format that an Accept header names, or else JSON.

    >>> negotiate("text/html, text/csv;q=0.9, */*"), negotiate("*/*")
    ('csv', 'json')
    """
    formats = {media: name for name, media in MEDIA_TYPES.items()}
    named = (each.partition(";")[0].strip().lower() for each in accept.split(","))
    return next((formats[media] for media in named if media in formats), "json")


@dataclass(frozen=True)
class Replier:
    """Answers from the model whose ``version`` every reply names."""

    batcher: Batcher
    version: str
    limits: Limits

    async def reply(self, request: Admitted, format: str, brief: bool) -> Response:
        """The reply. It starts only once the first block is done, so that an early failure still gets its status.

        Args:
            brief: Whether it repeats so little of the request that it can be written on the event loop.
        """
        deadline = time.monotonic() + self.limits.seconds
        first = await asyncio.wrap_future(self.batcher.submit(next(request.blocks), large=request.large))
        chunks = self._encode(self._tables(first, request, deadline), format)
        headers = {"X-Model-Version": self.version, "X-Content-Type-Options": "nosniff"}
        if request.large:
            return StreamingResponse(chunks, 200, headers, MEDIA_TYPES[format])
        content = b"".join(chunks) if brief else await asyncio.to_thread(b"".join, chunks)
        return Response(content, 200, headers, MEDIA_TYPES[format])

    def _tables(self, table: pa.Table, request: Admitted, deadline: float) -> Iterator[pa.Table]:
        """Each block queues as the one before is sent. So when a client leaves, one block at most is wasted."""
        for block in request.blocks:
            upcoming = self.batcher.submit(block, large=True)
            yield table
            if time.monotonic() > deadline:
                upcoming.cancel()
                raise TimeoutError(f"the reply took more than the limit of {self.limits.seconds:g} seconds")
            table = upcoming.result()
        yield table

    def _encode(self, tables: Iterable[pa.Table], format: str) -> Iterator[bytes]:
        if format != "json":
            yield from stream_bytes(tables, format)
            return
        yield b'{"model":"%s","rows":[' % self.version.encode()
        comma = b""
        for lines in stream_bytes(tables, "jsonl"):
            yield comma + lines[:-1].replace(b"\n", b",")
            comma = b","
        yield b"]}\n"
