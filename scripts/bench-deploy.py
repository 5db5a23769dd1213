#!/usr/bin/env python3
"""Measures the time and the calls that keelctl adds to CloudFormation's own.

Each deploy has a sandbox of its own that runs at AWS's pace. A `hold` fault keeps
the stack's one resource in progress until a seeded time after ExecuteChangeSet.
The cloud's own time is the change set's plus the stack's span in its events.
The added time is the process's wall time less that.
"""

import argparse
import random
import statistics
import subprocess
import time
import urllib.parse
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

from bench import REGION, Cloud, fetch, positive, program, serve

STACK = "bench"
CHANGE_SET_SECONDS = 2.0
STACK_SECONDS = (7.0, 33.0)
TARGET_SECONDS = 1.2

# A parameter takes 2 s, less than any stack time, so the hold alone sets the time.
TEMPLATE = """\
Parameters:
  Value: {Type: String}
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: !Ref Value}
"""

MANIFEST = """\
---
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata: {name: %s}
spec:
  templatePath: template.yaml
  stackParameters: [{key: Value, value: one}]
"""


@dataclass(frozen=True)
class Sandbox(Cloud):
    def keelctl(self, *args: str) -> None:
        command = [str(self.binary), *args, "--yes", "--timeout", "3m"]
        done = subprocess.run(
            command,
            check=False,
            cwd=self.home,
            env=self.environment(),
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise RuntimeError(f"keelctl exited {done.returncode}:\n{done.stderr}")

    def deploy(self, value: str) -> None:
        flags = ["--template-file", "template.yaml"]
        flags += ["--parameter-overrides", f"Value={value}"]
        self.keelctl("stack", "deploy", STACK, *flags)

    def span(self, first_status: str) -> tuple[float, float]:
        """When the stack's last operation began and ended, by its own events."""
        query = {"Action": "DescribeStackEvents", "StackName": STACK}
        scope = f"test/20260101/{REGION}/cloudformation/aws4_request"
        request = urllib.request.Request(
            self.url,
            urllib.parse.urlencode(query).encode(),
            {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, Signature=0"},
        )
        reply = ElementTree.fromstring(fetch(request))
        newest_first = [
            (
                event.findtext("{*}ResourceStatus"),
                datetime.fromisoformat(event.findtext("{*}Timestamp", "")).timestamp(),
            )
            for event in reply.iterfind(".//{*}StackEvents/{*}member")
            if event.findtext("{*}LogicalResourceId") == STACK
        ]
        began = next(at for status, at in newest_first if status == first_status)
        return began, newest_first[0][1]


@dataclass(frozen=True)
class Result:
    operation: str
    cloud: float
    wall: float
    after: float
    calls: int

    @property
    def added(self) -> float:
        return self.wall - self.cloud


@contextmanager
def sandbox(binary: Path, time_scale: float) -> Iterator[Sandbox]:
    with serve(binary, time_scale) as cloud:
        (cloud.home / "template.yaml").write_text(TEMPLATE)
        yield Sandbox(cloud.binary, cloud.url, cloud.home)


def measure_deploy(binary: Path, operation: str, seconds: float) -> Result:
    with sandbox(binary, 1) as cloud, ThreadPoolExecutor(1) as background:
        if operation == "update":
            cloud.deploy("before")
        cloud.control("DELETE", "calls")
        cloud.control("POST", "faults", {"kind": "hold", "stack": STACK})

        def timed() -> tuple[float, float]:
            started = time.time()
            cloud.deploy("after")
            return started, time.time()

        run = background.submit(timed)
        while not run.done():
            time.sleep(0.5)
            executed = [c for c in cloud.calls() if c["action"] == "ExecuteChangeSet"]
            if executed:
                time.sleep(max(0, executed[0]["atMs"] / 1000 + seconds - time.time()))
                break
        cloud.control("DELETE", "faults")
        started, exited = run.result()

        calls = len(cloud.calls())
        began, ended = cloud.span(f"{operation.upper()}_IN_PROGRESS")
        own = CHANGE_SET_SECONDS + ended - began
        return Result(operation, own, exited - started, exited - ended, calls)


def report_deploys(binary: Path, count: int, jobs: int, seed: int) -> None:
    rng = random.Random(seed)
    operations = [("create", "update")[index % 2] for index in range(count)]
    seconds = [rng.uniform(*STACK_SECONDS) for _ in operations]
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(measure_deploy, [binary] * count, operations, seconds))

    print("deploy   cloud s  wall s  added s  of it after the end  calls")
    for r in results:
        times = f"{r.cloud:8.2f} {r.wall:7.2f} {r.added:8.2f} {r.after:20.2f}"
        print(f"{r.operation:7} {times} {r.calls:6}")
    added = [r.added for r in results]
    mean = statistics.mean(added)
    print(
        f"added: mean {mean:.2f} s, least {min(added):.2f} s, most {max(added):.2f} s; "
        f"the target of {TARGET_SECONDS} s is "
        + ("met" if mean <= TARGET_SECONDS else "missed")
    )
    print(f"calls: mean {statistics.mean(r.calls for r in results):.0f}")


def report_unchanged(binary: Path, count: int) -> None:
    with sandbox(binary, 0.01) as cloud:
        documents = (MANIFEST % f"{STACK}-{index}" for index in range(count))
        (cloud.home / "stacks.yaml").write_text("".join(documents))
        cloud.keelctl("apply", "-f", "stacks.yaml")
        cloud.control("DELETE", "calls")
        started = time.time()
        cloud.keelctl("apply", "-f", "stacks.yaml")
        wall = time.time() - started
        calls = cloud.calls()
    writes = sum(call["write"] for call in calls)
    print(
        f"{count} unchanged stacks: {wall:.2f} s, {len(calls)} calls, {writes} writes"
    )
    for action, times in Counter(call["action"] for call in calls).most_common():
        print(f"  {times:3} {action}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=program, help="the keelctl to measure")
    parser.add_argument("--deploys", type=positive, default=10)
    parser.add_argument("--jobs", type=positive, default=5, help="deploys at once")
    parser.add_argument("--stacks", type=positive, default=50, help="unchanged stacks")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    binary: Path = args.binary
    report_deploys(binary, args.deploys, args.jobs, args.seed)
    report_unchanged(binary, args.stacks)


if __name__ == "__main__":
    main()
