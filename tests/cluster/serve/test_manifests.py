"""What can be checked of `deployments/` with neither Kubernetes nor Docker."""

import shlex
from pathlib import Path

import pytest
import yaml
from pydantic import TypeAdapter
from ray.serve.schema import ServeDeploySchema

from qtd_ray.cluster.serve import ServeConfig, build_app

ROOT = Path(__file__).parents[3]


def manifest(name):
    return yaml.safe_load((ROOT / "deployments" / name).read_text())


@pytest.mark.parametrize("name", ["serve.yaml", "serve-gpu.yaml", "rayservice.yaml"])
def test_serve_configs_fit_rays_schema_and_ours(name):
    config = manifest(name)
    config = yaml.safe_load(config["spec"]["serveConfigV2"]) if "spec" in config else config
    assert config.keys() <= ServeDeploySchema.model_fields.keys()
    (application,) = ServeDeploySchema.model_validate(config).applications
    assert application.import_path == f"qtd_ray.cluster.serve:{build_app.__name__}"
    args = TypeAdapter(ServeConfig).validate_python(application.args)
    on_cpus = name == "serve.yaml"
    assert (args.gpus == 0, config["http_options"]["host"] == "127.0.0.1") == (on_cpus, on_cpus)
    assert args.limits.likelihood == on_cpus


@pytest.mark.parametrize("args", [{"replicas": 2}, {"limits": {"row": 1}}, {"limits": {"rows": 0}}, {"gpus": 2}])
def test_bad_args_are_refused_by_name(args):
    with pytest.raises(ValueError, match=r"replicas|row|gpus"):
        build_app({"model": "model.qtd"} | args)


@pytest.mark.parametrize(
    ("name", "field"), [("rayjob.yaml", "rayClusterSpec"), ("rayservice.yaml", "rayClusterConfig")]
)
def test_kuberay_clusters_have_autoscaling_gpu_workers_and_our_ray(name, field):
    cluster = manifest(name)["spec"][field]
    (workers,) = cluster["workerGroupSpecs"]
    assert cluster["enableInTreeAutoscaling"] and workers["minReplicas"] <= workers["replicas"] < workers["maxReplicas"]
    assert cluster["autoscalerOptions"]["version"] == "v2"  # The one that says what it cannot add.
    assert workers["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


def test_the_image_has_what_it_copies_and_what_the_job_runs():
    lines = (ROOT / "deployments/Dockerfile").read_text().splitlines()
    sources = {source for line in lines if line.startswith("COPY") for source in line.split()[1:-1]}
    admitted = (ROOT / "deployments/Dockerfile.dockerignore").read_text().splitlines()
    assert all((ROOT / source).exists() and f"!{source}" in admitted for source in sources)
    script = Path(shlex.split(manifest("rayjob.yaml")["spec"]["entrypoint"])[1]).relative_to("/app")
    assert (ROOT / script).exists() and script.parts[0] in sources
