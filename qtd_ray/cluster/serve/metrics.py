"""Our own series among Ray's Prometheus metrics, and a way to read them all through the endpoint."""

from __future__ import annotations

import urllib.request
from collections.abc import Sequence

import pyarrow as pa
import ray
from ray.serve.metrics import Counter, Histogram

from qtd_ray.cluster.serve.batcher import Generate
from qtd_ray.synthesizer import Request


def measured(generate: Generate) -> Generate:
    """``generate``, with its rows and the size of its passes counted."""
    rows = Counter("qtd_rows", "Rows drawn.")
    company = Histogram("qtd_requests_per_pass", "Requests that shared a pass.", boundaries=[1, 2, 4, 8, 16, 32, 64])

    def counting(requests: Sequence[Request]) -> list[pa.Table]:
        tables = generate(requests)
        rows.inc(sum(len(table) for table in tables))
        company.observe(len(requests))
        return tables

    return counting


def node_metrics() -> bytes:
    """What Ray exports for this node, on a port that it picks at random unless told otherwise."""
    here = ray.get_runtime_context().get_node_id()
    node = next(node for node in ray.nodes() if node["NodeID"] == here)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics", timeout=10) as reply:
        return reply.read()
