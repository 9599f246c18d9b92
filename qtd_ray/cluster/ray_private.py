"""All that we use of Ray and that Ray does not promise to keep. It is why Ray is pinned to one minor release.

No public call does any of these. Before raising the pin, check each, and run the tests in tests/cluster.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray
from ray._private import ray_constants, services
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray._private.state import available_resources_per_node
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import internal_kv_get_gcs_client

if TYPE_CHECKING:
    from ray.util.placement_group import PlacementGroup

CHECKPOINT_INDEX = "checkpoint_manager_snapshot.json"
"""The file that Ray Train keeps in a run's folder once there is a checkpoint to resume from."""


def started_cluster() -> str | None:
    """The address that ``ray start`` left on this machine, unless its cluster has since been killed."""
    address = services.find_bootstrap_address(None)
    return address if address in services.find_gcs_addresses() else None


def stay_on_loopback() -> None:
    """Stop Ray from replacing 127.0.0.1 by an address that the network can reach."""
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False  # This process read the variable when it imported Ray.


def free_on_each_node() -> list[Mapping[str, float]]:
    """The resources that nothing holds."""
    return list(available_resources_per_node().values())


def has_autoscaler() -> bool:
    """Whether version 2 of Ray's autoscaler manages the nodes. It knows each by the id of its cloud instance."""
    nodes = _cluster_status().cluster_resource_state.node_states
    return is_autoscaler_v2(fetch_from_server=True) and any(node.instance_id for node in nodes)


def is_infeasible(group: PlacementGroup) -> bool:
    """Whether the autoscaler has found that ``group`` does not fit, even with all the nodes that it may add."""
    refused = _cluster_status().autoscaling_state.infeasible_gang_resource_requests
    return any(request.details.startswith(group.id.hex()) for request in refused)


def _cluster_status() -> Any:
    return GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())


def recount_nodes() -> None:
    """Show Ray Data and Ray Train the nodes that are up now. By themselves they look every 20 s."""
    from ray.data._internal.cluster_autoscaler import get_or_create_autoscaling_coordinator  # a second to import

    ray.get(get_or_create_autoscaling_coordinator().get_reserved_resources.remote("qtd-ray", recompute=True))


def auth_headers() -> dict[str, str]:
    """The headers that Ray's own HTTP ports want."""
    return dict(get_auth_headers_if_auth_enabled({}))


@dataclass(frozen=True)
class RunningServe:
    """Where a cluster's Serve instance listens."""

    host: str | None
    port: int


def running_serve() -> RunningServe | None:
    """The Serve instance of this cluster, if there is one."""
    client = _serve_client()
    return client and RunningServe(client.http_config.host, client.http_config.port)


def serve_routes() -> dict[str, str]:
    """The route prefix of each application on the `running_serve`."""
    applications = _serve_client().get_serve_details()["applications"]
    return {name: details["route_prefix"] for name, details in applications.items()}


def _serve_client() -> Any:
    from ray.serve.context import _get_global_client  # here, since importing Serve takes the other jobs a second

    return _get_global_client(raise_if_no_controller_running=False)
