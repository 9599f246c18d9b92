"""Our own series among Ray's Prometheus metrics, and a way to read the application's through the endpoint."""

from __future__ import annotations

import urllib.request
from collections.abc import Sequence
from types import SimpleNamespace

import pyarrow as pa
import ray
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from ray import serve
from ray.serve.metrics import Counter, Histogram

from qtd_ray.cluster import ray_private
from qtd_ray.cluster.serve.batcher import Compute
from qtd_ray.requests import Block, DrawBlock


def measured(compute: Compute) -> Compute:
    """``compute``, with the rows that it draws and the size of its passes counted."""
    rows = Counter("qtd_rows", "Rows drawn.")
    sharing = Histogram("qtd_requests_per_pass", "Requests that shared a pass.", boundaries=[1, 2, 4, 8, 16, 32, 64])

    def counting(blocks: Sequence[Block]) -> list[pa.Table]:
        tables = compute(blocks)
        if isinstance(blocks[0], DrawBlock) and (drawn := sum(len(table) for table in tables)):
            rows.inc(drawn)
            sharing.observe(len(blocks))
        return tables

    return counting


def node_metrics() -> bytes:
    """This application's series among those that Ray exports for this node.

    Ray's own port for them is random and wants the cluster's token, which on an embedded cluster nobody knows.
    The series of other applications, and of the cluster, stay behind that token.
    """
    here = ray.get_runtime_context().get_node_id()
    node = next(node for node in ray.nodes() if node["NodeID"] == here)
    url = f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=ray_private.auth_headers()), timeout=10) as reply:
        families = list(text_string_to_metric_families(reply.read().decode()))
    application = serve.get_replica_context().app_name
    for family in families:
        family.samples = [sample for sample in family.samples if sample.labels.get("application") == application]
    return generate_latest(SimpleNamespace(collect=lambda: [family for family in families if family.samples]))
