"""Many clusters created at once, in one account that throttles."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from . import cluster, tools
from .rig import Cloud, serve, tally, verdict

NAMES = [f"bench{index}" for index in range(20)]
# AWS publishes few of its rates. Each action has a bucket of its own, as in EC2.
READS = {"write": False, "perSecond": 5, "burst": 20}
WRITES = {"write": True, "perSecond": 1, "burst": 5}
# VPCs, internet gateways, NAT gateways and Elastic IPs.
QUOTAS = ("L-F678F1CE", "L-A4707A72", "L-FE5A380F", "L-0263D0A3")


def prepare(cloud: Cloud) -> None:
    for name in NAMES:
        cluster.describe(cloud, 5, name)
    for code in QUOTAS:
        cloud.control("POST", "faults", {"kind": "quota", "code": code, "value": 50})
    for limit in (READS, WRITES):
        cloud.control("POST", "faults", {"kind": "rate", **limit})


def create(binary: Path, eksctl: Path | None) -> tuple[float, int]:
    """The time until the last process ends, and how many of them failed.

    keelctl makes all in one run, and eksctl has a process for each.
    """
    with serve(binary, 1) as cloud, ExitStack() as held:
        prepare(cloud)
        output = held.enter_context(TemporaryFile("w+"))
        began = time.time()
        processes: list[subprocess.Popen[bytes]] = []
        if eksctl is None:
            processes.append(cloud.start(binary, "apply -f clusters --yes", output))
        else:
            for name in NAMES:
                arguments = f"create cluster -f clusters/{name}.json"
                arguments += " --write-kubeconfig=false"
                own = cluster.for_eksctl(cloud, name)
                processes.append(own.start(eksctl, arguments, output))
        for process in processes:
            held.callback(process.kill)
        while any(process.poll() is None for process in processes):
            time.sleep(1)
            if eksctl and len(list(cloud.home.glob("*.pem"))) < len(NAMES):
                cluster.save_authorities(cloud)
        seconds, calls = time.time() - began, cloud.calls()
        failed = sum(process.returncode != 0 for process in processes)
        print(
            f"{'eksctl' if eksctl else 'keelctl'}: {seconds:.0f} s; {failed} of "
            f"{len(processes)} processes failed; "
            f"{sum(call['isFaulted'] for call in calls)} throttled of {tally(calls)}"
        )
        output.seek(0)
        errors = [line for line in output if line.lower().startswith("error")]
        print("".join(errors[:5]), end="")
        return seconds, failed


def report(binary: Path) -> None:
    eksctl = tools.eksctl()
    with ThreadPoolExecutor(1) as background:
        theirs = background.submit(create, binary, eksctl) if eksctl else None
        seconds, failed = create(binary, None)
    verdict("no failure", failed == 0)
    if theirs:
        verdict("sooner than eksctl", seconds < theirs.result()[0])
