"""Clusters: a create at AWS's pace, a plan with nothing to do, and `validate`."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from . import tools
from .rig import REGION, ROOT, SEED, Cloud, Run, serve, tally, verdict

NAME = "bench"
ADDONS = ("vpc-cni", "coredns", "kube-proxy", "metrics-server")
OTHER_STACKS = 1000
LATENCY_MS = 50
PLANS = 5
VARIED_CREATES = 5


def describe(cloud: Cloud, groups: int, name: str = NAME) -> None:
    policy = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
    accounts = [
        {"metadata": {"name": f"account-{index}"}, "attachPolicyARNs": [policy]}
        for index in range(5)
    ]
    config = {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": name, "region": REGION, "version": "1.34"},
        "iam": {"withOIDC": True, "serviceAccounts": accounts},
        "addons": [{"name": addon} for addon in ADDONS],
        "managedNodeGroups": [
            {"name": f"group-{index}", "instanceType": "m5.large", "desiredCapacity": 2}
            for index in range(groups)
        ],
    }
    cloud.write(f"clusters/{name}.json", json.dumps(config))


def critical_path(cloud: Cloud) -> float:
    """The cluster's stack, and then the slowest of those that need only that one.

    Each span is CloudFormation's own, so no tool's ordering or waiting counts. Add-ons
    and the OIDC provider are done sooner than a node group, and are off the path.
    """
    spans = {}
    for stack in cloud.all("CloudFormation::Stack"):
        began, ended = cloud.span(stack["StackName"], "CREATE_IN_PROGRESS")
        spans[stack["StackName"]] = ended - began
    return spans.pop(f"eksctl-{NAME}-cluster") + max(spans.values())


def for_eksctl(cloud: Cloud, name: str) -> Cloud:
    """eksctl calls the cluster's OIDC issuer, and must trust its certificate by then."""
    cloud.control("POST", "local-issuers")
    return replace(cloud, variables={"SSL_CERT_FILE": str(cloud.home / f"{name}.pem")})


def save_authorities(cloud: Cloud) -> None:
    """Writes the files that `for_eksctl` names, as far as the clusters have a CA yet."""
    for cluster in cloud.all("EKS::Cluster"):
        path = cloud.home / f"{cluster['Name']}.pem"
        data = cluster.get("CertificateAuthority", {}).get("Data")
        if data and not path.exists():
            path.write_bytes(base64.b64decode(data))


def create(binary: Path, eksctl: Path | None, seed: int | None) -> tuple[Run, float]:
    """With keelctl unless `eksctl` is given, and the usual durations unless `seed` is."""
    with serve(binary, 1) as cloud, ThreadPoolExecutor(1) as background:
        describe(cloud, 5)
        if seed is not None:
            cloud.control("POST", "durations", {"seed": seed})
        if eksctl is None:
            return cloud.keelctl("apply -f clusters --yes"), critical_path(cloud)
        arguments = f"create cluster -f clusters/{NAME}.json"
        running = background.submit(for_eksctl(cloud, NAME).run, eksctl, arguments)
        while not (running.done() or (cloud.home / f"{NAME}.pem").exists()):
            time.sleep(0.5)
            save_authorities(cloud)
        return running.result(), critical_path(cloud)


def report_create(binary: Path) -> None:
    seeds = [None, *range(SEED, SEED + VARIED_CREATES)]
    eksctl = tools.eksctl()
    cases = [(tool, seed) for seed in seeds for tool in {None, eksctl}]
    with ThreadPoolExecutor(len(cases)) as pool:
        started = {case: pool.submit(create, binary, *case) for case in cases}
        results = {case: it.result() for case, it in started.items()}
    for (tool, seed), (run, path) in results.items():
        print(
            f"{'eksctl' if tool else 'keelctl'}, seed {seed}: {run.seconds:.1f} s, "
            f"{run.seconds - path:.1f} s or {run.seconds / path - 1:.1%} over the "
            f"critical path of {path:.1f} s; {tally(run.calls)}"
        )
    ours = [results[None, seed] for seed in seeds]
    verdict("within 1%", all(run.seconds <= 1.01 * path for run, path in ours))
    verdict("at most 300 calls", all(len(run.calls) <= 300 for run, _ in ours))


def report_median(name: str, runs: list[Run]) -> Run:
    runs.sort(key=lambda run: run.seconds)
    run = runs[len(runs) // 2]
    print(
        f"{name}: median {run.seconds:.2f} s ({runs[0].seconds:.2f} to "
        f"{runs[-1].seconds:.2f}); {tally(run.calls)}"
    )
    return run


def report_plan(binary: Path) -> None:
    with serve(binary, 0.001) as cloud:
        describe(cloud, 10)
        cloud.keelctl("apply -f clusters --yes")
        template = "Resources: {It: {Type: AWS::CloudFormation::WaitConditionHandle}}"
        for name in tools.stack_names(OTHER_STACKS):
            cloud.cloudformation("CreateStack", StackName=name, TemplateBody=template)
        cloud.control("POST", "faults", {"kind": "latency", "ms": LATENCY_MS})
        plan = "plan -f clusters --detailed-exitcode"
        run = report_median("keelctl", [cloud.keelctl(plan) for _ in range(PLANS)])
        if eksctl := tools.eksctl():
            listing = f"get nodegroup --cluster {NAME}"
            report_median("eksctl", [cloud.run(eksctl, listing) for _ in range(PLANS)])
    verdict("under 1.5 s", run.seconds < 1.5)
    verdict("at most 80 calls", len(run.calls) <= 80)


def report_validate(binary: Path) -> None:
    with serve(binary, 1) as cloud:
        cloud.write("it.yaml", (ROOT / "examples/cluster.yaml").read_text())
        runs = [cloud.keelctl("validate -f it.yaml") for _ in range(50)]
    times = [run.seconds * 1000 for run in runs]
    print(f"median {median(times):.1f} ms ({min(times):.1f} to {max(times):.1f})")
    verdict("under 20 ms", median(times) < 20)
