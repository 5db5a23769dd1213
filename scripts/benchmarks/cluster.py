"""Clusters: a create at AWS's pace, a plan with nothing to do, and `validate`."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from . import tools
from .rig import REGION, ROOT, Cloud, Run, serve, tally, verdict

NAME = "bench"
ADDONS = ("vpc-cni", "coredns", "kube-proxy", "metrics-server")
OTHER_STACKS = 1000
LATENCY_MS = 50
PLANS = 5


def describe(cloud: Cloud, groups: int) -> None:
    policy = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
    accounts = [
        {"metadata": {"name": f"account-{index}"}, "attachPolicyARNs": [policy]}
        for index in range(5)
    ]
    config = {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": NAME, "region": REGION, "version": "1.34"},
        "iam": {"withOIDC": True, "serviceAccounts": accounts},
        "addons": [{"name": name} for name in ADDONS],
        "managedNodeGroups": [
            {"name": f"group-{index}", "instanceType": "m5.large", "desiredCapacity": 2}
            for index in range(groups)
        ],
    }
    cloud.write("cluster.json", json.dumps(config))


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


def create(binary: Path, program: Path, arguments: str) -> tuple[Run, float]:
    with serve(binary, 1) as cloud, ThreadPoolExecutor(1) as background:
        describe(cloud, 5)
        # eksctl calls the cluster's OIDC issuer, and must trust its certificate by then.
        cloud.control("POST", "local-issuers")
        trusted = cloud.home / "cluster-ca.pem"
        if program != binary:
            cloud.variables["SSL_CERT_FILE"] = str(trusted)
        running = background.submit(cloud.run, program, arguments)
        while program != binary and not (running.done() or trusted.exists()):
            time.sleep(0.5)
            for cluster in cloud.all("EKS::Cluster"):
                if data := cluster.get("CertificateAuthority", {}).get("Data"):
                    trusted.write_bytes(base64.b64decode(data))
        return running.result(), critical_path(cloud)


def report_create(binary: Path) -> None:
    commands = {"keelctl": (binary, "apply -f cluster.json --yes")}
    if eksctl := tools.eksctl():
        commands["eksctl"] = (eksctl, "create cluster -f cluster.json")
    with ThreadPoolExecutor() as pool:
        started = {
            name: pool.submit(create, binary, *it) for name, it in commands.items()
        }
        results = {name: it.result() for name, it in started.items()}
    path = results.get("eksctl", results["keelctl"])[1]
    for name, (run, own) in results.items():
        print(
            f"{name}: {run.seconds:.1f} s, {run.seconds - path:.1f} s over the critical "
            f"path of {path:.1f} s (of its own stacks: {own:.1f} s); {tally(run.calls)}"
        )
    added = {name: run.seconds - path for name, (run, _) in results.items()}
    verdict("within 1% of the critical path", added["keelctl"] <= 0.01 * path)
    verdict("at most 300 calls", len(results["keelctl"][0].calls) <= 300)
    if eksctl:
        verdict("a tenth of eksctl's", added["keelctl"] <= added["eksctl"] / 10)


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
        cloud.keelctl("apply -f cluster.json --yes")
        template = "Resources: {It: {Type: AWS::CloudFormation::WaitConditionHandle}}"
        for name in tools.stack_names(OTHER_STACKS):
            cloud.cloudformation("CreateStack", StackName=name, TemplateBody=template)
        cloud.control("POST", "faults", {"kind": "latency", "ms": LATENCY_MS})
        plan = "plan -f cluster.json --detailed-exitcode"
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
