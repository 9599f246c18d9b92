"""How much one replica serves, how fast, and what happens beyond that: `python benchmarks/load.py model.qtd`.

It starts its own Ray on loopback, runs for under 90 seconds, and exits non-zero if an accepted request was lost.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import random
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import numpy as np
import torch

import qtd_ray
from qtd_ray.cluster.serve import ServeConfig, serving

Body = dict[str, Any]


@dataclass
class Tally:
    """What became of the requests of one phase."""

    session: aiohttp.ClientSession
    answered: list[float] = field(default_factory=list)
    refused: list[float] = field(default_factory=list)
    lost: int = 0
    start: float = field(default_factory=time.perf_counter)
    seconds: float = 0.0

    async def send(self, body: Body, due: float | None = None) -> None:
        """One request. Its latency counts from when it was due, so a client that lags cannot flatter the server."""
        start = due or time.perf_counter()
        try:
            async with self.session.post("sample", json=body) as reply:
                content = await reply.read()
            if reply.status == 503:
                self.refused.append(time.perf_counter() - start)
            elif reply.status == 200 and len(json.loads(content)["rows"]) == body["rows"]:
                self.answered.append(time.perf_counter() - start)
            else:
                self.lost += 1
        except (aiohttp.ClientError, TimeoutError):
            self.lost += 1
        self.seconds = time.perf_counter() - self.start

    @property
    def rate(self) -> float:
        return len(self.answered) / self.seconds

    def line(self, name: str) -> str:
        p50, p99 = 1000 * np.percentile(self.answered or [np.nan], [50, 99])
        refused = f"{len(self.refused):,} (p50 {1000 * np.median(self.refused):.0f} ms)" if self.refused else "0"
        return f"| {name} | {self.rate:,.0f} | {p50:,.0f} | {p99:,.0f} | {refused} | {self.lost} |"


async def closed_loop(session: aiohttp.ClientSession, clients: int, ask: Callable[[], Body], seconds: float) -> Tally:
    """Each client sends its next request when it has its answer."""
    tally = Tally(session)

    async def client() -> None:
        while time.perf_counter() < tally.start + seconds:
            await tally.send(ask())

    await asyncio.gather(*(client() for _ in range(clients)))
    return tally


async def open_loop(session: aiohttp.ClientSession, rate: float, ask: Callable[[], Body], seconds: float) -> Tally:
    """Requests go out at ``rate``, whatever becomes of them."""
    tally = Tally(session)
    async with asyncio.TaskGroup() as requests:
        for due in tally.start + np.arange(0, seconds, 1 / rate):
            await asyncio.sleep(due - time.perf_counter())
            requests.create_task(tally.send(ask(), due))
    return tally


async def download(session: aiohttp.ClientSession, body: Body) -> None:
    async with session.post("sample", json=body, raise_for_status=True) as reply:
        async for _ in reply.content.iter_any():
            pass


async def small_requests(session: aiohttp.ClientSession, seconds: float) -> int:
    """Print the table of small requests, and give how many were lost."""
    async with session.get("schema") as reply:
        columns = (await reply.json())["columns"]
    conditions = [{each["name"]: value} for each in columns for value in (each["categories"] or [])[:2]] or [None]
    rng = random.Random(0)

    def one() -> Body:
        return {"rows": 1}

    def seeded() -> Body:
        return {"rows": 1, "seed": rng.randrange(1000)}

    def mixed() -> Body:
        return {"rows": rng.randint(1, 10), "given": rng.choice(conditions)}

    await closed_loop(session, 8, mixed, 1)
    phases = {
        "1 client, 1 row": await closed_loop(session, 1, one, seconds),
        "32 clients, 1 row": await closed_loop(session, 32, one, seconds),
        "1 client, 1 row, a seed": await closed_loop(session, 1, seeded, seconds),
        "1 client, 1 to 10 rows, a condition": await closed_loop(session, 1, mixed, seconds),
        "32 clients, 1 to 10 rows, a condition each": await closed_loop(session, 32, mixed, seconds),
        "96 clients, 1 row (capacity)": (full := await closed_loop(session, 96, one, seconds)),
        "1 row, offered at twice the capacity": await open_loop(session, 2 * full.rate, one, seconds),
    }
    huge = [asyncio.create_task(download(session, {"rows": 1_000_000})) for _ in range(4)]
    phases["1 client, 1 row, beside 4 requests for a million"] = await closed_loop(session, 1, one, seconds)
    for task in huge:
        task.cancel()
    print("\n| load | answered/s | p50, ms | p99, ms | refused with 503 | lost |\n|---|---|---|---|---|---|")
    print("\n".join(tally.line(name) for name, tally in phases.items()), flush=True)
    return sum(tally.lost for tally in phases.values())


def serving_cpu_seconds() -> float:
    """The CPU time of Serve's proxy and replica, which are the processes that a request passes through."""
    import psutil  # Ray ships it, and has put it on the path by now.

    everyone = psutil.Process().children(recursive=True)
    titled = (each for each in everyone if each.status() != psutil.STATUS_ZOMBIE)
    ours = (each for each in titled if " ".join(each.cmdline()).startswith(("ray::ServeReplica", "ray::Proxy")))
    return sum(sum(each.cpu_times()[:2]) for each in ours)


def in_process_rate(model: qtd_ray.Synthesizer, sampler: str) -> float:
    """Rows per CPU second of `Synthesizer.sample` on one thread."""
    model.sample(model.block_rows, sampler=sampler)
    rows, start = 0, time.process_time()
    while time.process_time() < start + 1.5:
        rows += len(model.sample(2 * model.block_rows, sampler=sampler))
    return rows / (time.process_time() - start)


async def large_replies(session: aiohttp.ClientSession, rates: dict[str, float], seconds: float) -> None:
    print("| sampler | format | rows/s | per CPU second | of one process | over the peer |\n|---|---|---|---|---|---|")
    for sampler, format in [("exact", "json"), ("fast", "json"), ("fast", "csv"), ("fast", "arrow")]:
        await download(session, {"rows": 1000, "sampler": sampler})
        rows = min(int(rates[sampler] * seconds / 2), 1_000_000)
        start, cpu = time.perf_counter(), serving_cpu_seconds()
        await download(session, {"rows": rows, "sampler": sampler, "format": format})
        rate, per_core = rows / (time.perf_counter() - start), rows / (serving_cpu_seconds() - cpu)
        figures = f"{rate:,.0f} | {per_core:,.0f} | {per_core / rates[sampler]:.0%} | {per_core / rates['peer']:.2f}×"
        print(f"| `{sampler}` | {format} | {figures} |", flush=True)


async def measure(url: str, rates: dict[str, float], seconds: float) -> int:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(url, connector=connector, timeout=timeout) as session:
        await large_replies(session, rates, seconds)
        return await small_requests(session, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=5, help="the length of each phase")
    parser.add_argument("--peer", type=float, default=np.nan, help="a peer's rows per CPU second, to compare with")
    args = parser.parse_args()
    os.environ["RAY_ADDRESS"] = "local"  # Never load a cluster that others use.
    os.environ.pop("QTD_API_KEY", None)
    torch.set_num_threads(1)
    model = qtd_ray.load(args.model, "cpu")
    rates = {sampler: in_process_rate(model, sampler) for sampler in ("exact", "fast")} | {"peer": args.peer}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with serving(ServeConfig(args.model, gpus=0, max_replicas=1), port=port) as url:
        lost = asyncio.run(measure(url, rates, args.seconds))
    sys.exit(f"{lost} accepted requests were lost" if lost else 0)


if __name__ == "__main__":
    main()
