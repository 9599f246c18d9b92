import pytest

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
    assert Resources.choose(gpus=0.5).present() == 2
