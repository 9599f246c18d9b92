"""Receiving a request's body, within limits on its size, its time and the places that slow ones may hold."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from qtd_ray.cluster.serve.config import Limits

UPLOAD_SECONDS = 60
_PROMPT_SECONDS = 1
"""A body that takes longer is slow."""


@dataclass
class Uploads:
    """Ray gives a request its place in a replica before its body has come, so one that is slow keeps others out.

    Attributes:
        large: Gives how many large requests are under way.
        slow: How many slow bodies are.
    """

    limits: Limits
    large: Callable[[], int]
    slow: int = 0

    def check_room(self) -> None:
        """Large requests and slow bodies hold their places for long, so they may not take them all."""
        if self.large() + self.slow >= 0.75 * self.limits.ongoing:
            raise _busy("large or slow requests")

    async def receive(self, request: Request) -> bytes:
        """The whole body."""
        reading = asyncio.create_task(self._read(request))
        try:
            await asyncio.wait([reading], timeout=_PROMPT_SECONDS)
            return reading.result() if reading.done() else await self._await_slow(reading)
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, "the body did not arrive whole") from error
        finally:
            reading.cancel()

    async def _await_slow(self, reading: asyncio.Task[bytes]) -> bytes:
        self.check_room()
        if self.slow >= 0.5 * self.limits.ongoing:
            raise _busy("slow uploads")
        self.slow += 1
        try:
            return await asyncio.wait_for(reading, UPLOAD_SECONDS - _PROMPT_SECONDS)
        finally:
            self.slow -= 1

    async def _read(self, request: Request) -> bytes:
        limit, content = self.limits.body_bytes, bytearray()
        too_large = HTTPException(413, f"a body may have {limit:,} bytes at most; send the table in parts")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        async for chunk in request.stream():
            content += chunk
            if len(content) > limit:
                raise too_large
        return bytes(content)


def _busy(what: str) -> HTTPException:
    return HTTPException(503, f"too many {what} are under way; try again", {"Retry-After": "5"})
