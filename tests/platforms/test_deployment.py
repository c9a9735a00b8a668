"""The AWS deployment files, as far as they can be checked without AWS."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml
from packaging.requirements import Requirement

from autotune.bundled import ROOT
from autotune.cluster.runtime import NODE_SETTINGS
from autotune.measure.platforms import platform_for

EKS = ROOT / "configs" / "aws" / "eks"
PARALLELCLUSTER = ROOT / "configs" / "aws" / "parallelcluster"
ACCELERATORS = {"p5": "nvidia", "trainium": "neuron"}
# From EC2's DescribeInstanceTypes: vCPUs, GiB of memory, accelerator devices and EFA interfaces.
HARDWARE = {
    "p5.48xlarge": (192, 2048, {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "32"}),
    "p5en.48xlarge": (192, 2048, {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "16"}),
    "trn1.32xlarge": (128, 512, {"aws.amazon.com/neuron": "16", "vpc.amazonaws.com/efa": "8"}),
    "trn2.48xlarge": (192, 2048, {"aws.amazon.com/neuron": "16", "vpc.amazonaws.com/efa": "16"}),
}
# ParallelCluster's schema, with its AWS client taken away. It exits with the errors that it finds.
CHECK_WITH_PARALLELCLUSTER = """
import sys, yaml
from unittest import mock
from pcluster.schemas.cluster_schema import ClusterSchema

with mock.patch("pcluster.aws.aws_api.AWSApi.instance"), mock.patch("socket.socket.connect", None):
    for path in sys.argv[1:]:
        if errors := ClusterSchema(cluster_name="autotune").validate(yaml.safe_load(open(path))):
            sys.exit(f"{path}: {errors}")
"""


def only(required=(), **properties):
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": list(required)}


# The fields of KubeRay's RayClusterSpec (ray-operator/apis/ray/v1/raycluster_types.go) that these files use.
_GROUP = {
    "template": only(["spec"], spec={"type": "object"}),
    "rayStartParams": {"type": "object", "additionalProperties": {"type": "string"}},
}
_COUNTS = {name: {"type": "integer"} for name in ("replicas", "minReplicas", "maxReplicas")}
RAY_CLUSTER_SPEC = only(
    ["headGroupSpec"],
    rayVersion={"type": "string"},
    authOptions=only(mode={"enum": ["disabled", "token"]}),
    headGroupSpec=only(["template"], serviceType={"type": "string"}, **_GROUP),
    workerGroupSpecs={
        "type": "array",
        "items": only(["groupName", "template", *_COUNTS], groupName={"type": "string"}, **_GROUP, **_COUNTS),
    },
)


def load(path):
    return yaml.safe_load(path.read_text())


def common(name):
    documents = yaml.safe_load_all((EKS / "common.yaml").read_text())
    return next(document for document in documents if document["metadata"]["name"] == name)


def pods(environment):
    """The head's, then the workers'."""
    spec = load(EKS / f"{environment}-ray.yaml")["spec"]
    return [group["template"]["spec"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def succeeds(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("environment", ACCELERATORS)
def test_a_ray_cluster_has_a_token_and_our_settings(environment):
    spec = load(EKS / f"{environment}-ray.yaml")["spec"]
    jsonschema.validate(spec, RAY_CLUSTER_SPEC)
    assert spec["authOptions"] == {"mode": "token"}
    required = map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    assert spec["rayVersion"] in next(each for each in required if each.name == "ray").specifier
    for pod in pods(environment):
        settings = common(pod["containers"][0]["envFrom"][0]["configMapRef"]["name"])["data"]
        assert settings.items() <= NODE_SETTINGS.items()
        assert settings["RAY_USAGE_STATS_ENABLED"] == "0"


@pytest.mark.parametrize("environment", ACCELERATORS)
def test_a_worker_takes_every_device_of_a_node_that_eksctl_makes(environment):
    groups = {g["instanceType"]: g for g in load(EKS / f"{environment}-nodes.yaml")["managedNodeGroups"]}
    head, *workers = pods(environment)
    assert head["nodeSelector"] in [group.get("labels") for group in groups.values()]
    assert len(workers) == 2
    for pod in workers:
        instance_type = pod["nodeSelector"]["node.kubernetes.io/instance-type"]
        cpus, memory, devices = HARDWARE[instance_type]
        limits = pod["containers"][0]["resources"]["limits"]
        assert groups[instance_type]["efaEnabled"] is True
        assert platform_for(instance_type).accelerator == ACCELERATORS[environment]
        assert limits.items() >= devices.items()
        assert int(limits["cpu"]) < cpus
        assert int(limits["memory"].removesuffix("Gi")) < 0.9 * memory


@pytest.mark.parametrize("environment", ACCELERATORS)
def test_the_head_pod_gives_ray_no_cause_to_ask_a_metadata_service(environment, tmp_path, monkeypatch):
    from ray._common.usage import usage_lib

    head = pods(environment)[0]
    container = head["containers"][0]
    home = {entry["name"]: entry["value"] for entry in container["env"]}["HOME"]
    mounts = {mount["mountPath"]: mount for mount in container["volumeMounts"]}
    mount = mounts[f"{home}/ray_bootstrap_config.yaml"]
    volume = next(volume for volume in head["volumes"] if volume["name"] == mount["name"])
    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(True))

    (tmp_path / "mounted").write_text(common(volume["configMap"]["name"])["data"][mount["subPath"]])
    usage_lib.get_cluster_config_to_report(str(tmp_path / "mounted"))
    assert not asked
    usage_lib.get_cluster_config_to_report(str(tmp_path / "absent"))
    assert asked


def test_the_manifests_follow_the_kubernetes_schema(tmp_path):
    templates = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, "spec": pod}
        for environment in ACCELERATORS
        for pod in pods(environment)
    ]
    (tmp_path / "pods.yaml").write_text(yaml.safe_dump_all(templates))
    succeeds(tool("kubernetes-validate"), "--strict", EKS / "common.yaml", tmp_path / "pods.yaml")


@pytest.mark.parametrize("environment", ACCELERATORS)
def test_a_slurm_queue_has_efa_on_a_type_that_offers_it(environment):
    queues = load(PARALLELCLUSTER / f"{environment}.yaml")["Scheduling"]["SlurmQueues"]
    assert len(queues) == 2
    for queue in queues:
        (resource,) = queue["ComputeResources"]
        platform = platform_for(resource["InstanceType"])
        assert (platform.accelerator, platform.efa) == (ACCELERATORS[environment], True)
        assert resource["Efa"] == queue["Networking"]["PlacementGroup"] == {"Enabled": True}


def test_the_clusters_follow_parallelclusters_schema():
    python = Path(tool("pcluster")).resolve().with_name("python")
    offline = {"AWS_DEFAULT_REGION": "us-east-2", "AWS_EC2_METADATA_DISABLED": "true"}
    succeeds(
        python, "-c", CHECK_WITH_PARALLELCLUSTER, *PARALLELCLUSTER.glob("*.yaml"), env=os.environ | offline
    )


def test_the_scripts_pass_shellcheck():
    succeeds(tool("shellcheck"), PARALLELCLUSTER / "install-neuron.sh", PARALLELCLUSTER / "sweep.sbatch")
