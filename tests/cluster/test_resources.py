import pytest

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
