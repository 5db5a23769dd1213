"""Planning many unchanged clusters, in several accounts, with one command."""

import json
from pathlib import Path

from .rig import REGION, Cloud, Run, serve, verdict

ACCOUNTS = [str(digit) * 12 for digit in range(1, 5)]
GROUPS = 10
LATENCY_MS = 50
# A new account has room for few VPCs, so the clusters of one share its network.
NETWORK = (
    Path(__file__).resolve().parents[2] / "examples/project/templates/network.yaml"
)


def cluster(index: int) -> object:
    private = {name: {"id": f"${{stack.network.Private{name}}}"} for name in "AB"}
    group = {
        "privateNetworking": True,
        "desiredCapacity": 0,
        "minSize": 0,
        "maxSize": 1,
    }
    return {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": f"cluster-{index}"},
        "vpc": {"id": "${stack.network.VpcId}", "subnets": {"private": private}},
        "managedNodeGroups": [{"name": f"group-{it}", **group} for it in range(GROUPS)],
    }


def describe(cloud: Cloud, clusters: int) -> None:
    """Deals the clusters out to one environment in each account."""
    network = {
        "apiVersion": "cloudformation.contrib.fluxcd.io/v1alpha1",
        "kind": "CloudFormationStack",
        "metadata": {"name": "network"},
        "spec": {"templatePath": str(NETWORK)},
    }
    cloud.write("network.json", json.dumps(network))
    for index in range(clusters):
        folder = ACCOUNTS[index % len(ACCOUNTS)]
        cloud.write(f"{folder}/{index}.json", json.dumps(cluster(index)))
    role = "arn:aws:iam::{}:role/OrganizationAccountAccessRole"
    environments = [
        {"name": it, "region": REGION, "assumeRoleARN": role.format(it), "files": [it]}
        for it in ACCOUNTS
    ]
    project = {
        "apiVersion": "keelctl/v1alpha1",
        "kind": "Project",
        "metadata": {"name": "fleet"},
        "spec": {"files": ["network.json"], "environments": environments},
    }
    cloud.write("keelctl.yaml", json.dumps(project))


def plan(cloud: Cloud, clusters: int) -> Run:
    describe(cloud, clusters)
    cloud.control("DELETE", "faults")
    cloud.keelctl("apply --all-envs --yes")
    cloud.control("POST", "faults", {"kind": "latency", "ms": LATENCY_MS})
    run = cloud.keelctl("plan --all-envs --detailed-exitcode")
    figures = f"{run.seconds:.1f} s, {len(run.calls)} calls, {run.peak_mib:.0f} MiB"
    print(f"{clusters} clusters: {figures}", flush=True)
    return run


def report(binary: Path) -> None:
    with serve(binary, 0.001) as cloud:
        few, many = plan(cloud, 10), plan(cloud, 100)
    verdict("at most 10 s", many.seconds <= 10)
    verdict("at most 200 MiB", many.peak_mib <= 200)
    verdict(
        "calls grow no faster than clusters", len(many.calls) <= 10 * len(few.calls)
    )
    verdict("time grows no faster than clusters", many.seconds <= 10 * few.seconds)
