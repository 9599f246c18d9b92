import pytest
from ray._raylet import GCS_AUTOSCALER_CLUSTER_CONFIG_KEY, GCS_AUTOSCALER_STATE_NAMESPACE
from ray.core.generated.autoscaler_pb2 import ClusterConfig
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_put

from qtd_ray.cluster.resources import Share


@pytest.mark.parametrize(("share", "room"), [(Share(1), 2), (Share(0.5), 4), (Share(3), 0), (Share(1, 1), 0)])
def test_a_request_beyond_the_cluster_is_refused(cluster, share, room):
    share.require(room)
    with pytest.raises(ValueError, match=f"has room for {room}"):
        share.require(room + 1)


def test_workers_ask_for_a_gpu_when_there_is_one(add_node):
    assert Share.choose() == Share(1, 0)
    add_node(num_cpus=4, num_gpus=1)
    assert Share.choose() == Share(1, 1)
    assert Share.choose(gpus=0) == Share(1, 0)
    assert Share.choose(gpus=0.5).capacity() == 2


def test_nodes_that_an_autoscaler_may_add_count(cluster):
    groups = [{"resources": {"CPU": 2}, "max_count": 1}, {"resources": {"CPU": 4, "GPU": 1}, "max_count": 3}]
    # Where KubeRay's autoscaler publishes its node groups.
    place = {"key": GCS_AUTOSCALER_CLUSTER_CONFIG_KEY, "namespace": GCS_AUTOSCALER_STATE_NAMESPACE}
    _internal_kv_put(value=ClusterConfig(node_group_configs=groups).SerializeToString(), **place)
    try:
        assert (Share.choose(), Share(1, 1).capacity(), Share(1, 1).present()) == (Share(1, 1), 3, 0)
    finally:
        _internal_kv_del(**place)
