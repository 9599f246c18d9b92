import pytest
from ray._raylet import GCS_AUTOSCALER_CLUSTER_CONFIG_KEY, GCS_AUTOSCALER_STATE_NAMESPACE
from ray.core.generated.autoscaler_pb2 import ClusterConfig
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_put

from qtd_ray.cluster.resources import Resources


@pytest.mark.parametrize(
    ("resources", "room"), [(Resources(1), 2), (Resources(0.5), 4), (Resources(3), 0), (Resources(1, 1), 0)]
)
def test_a_request_beyond_the_cluster_is_refused(cluster, resources, room):
    resources.require(room)
    with pytest.raises(ValueError, match=f"has room for {room}"):
        resources.require(room + 1)


def test_workers_ask_for_a_gpu_when_there_is_one(add_node):
    assert Resources.choose() == Resources(1, 0)
    add_node(num_cpus=4, num_gpus=1)
    assert Resources.choose() == Resources(1, 1)
    assert Resources.choose(gpus=0) == Resources(1, 0)
    assert Resources.choose(gpus=0.5).capacity() == 2


def test_nodes_that_an_autoscaler_may_add_count(cluster):
    groups = [{"resources": {"CPU": 2}, "max_count": 1}, {"resources": {"CPU": 4, "GPU": 1}, "max_count": 3}]
    # Where KubeRay's autoscaler publishes its node groups.
    place = {"key": GCS_AUTOSCALER_CLUSTER_CONFIG_KEY, "namespace": GCS_AUTOSCALER_STATE_NAMESPACE}
    _internal_kv_put(value=ClusterConfig(node_group_configs=groups).SerializeToString(), **place)
    try:
        assert (Resources.choose(), Resources(1, 1).capacity(), Resources(1, 1).present()) == (Resources(1, 1), 3, 0)
    finally:
        _internal_kv_del(**place)
