"""What the benchmarks share: a sandbox, and measured runs of a program against it."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Any, TypedDict, cast
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("KEELCTL_TOOLS", ROOT / ".tools")).resolve()
REGION = "us-west-2"
CHANGE_SET_SECONDS = 2.0
# It changes, so that no constant can be tuned to one set of durations.
SEED = int(os.environ.get("SEED") or random.randrange(1_000_000))
POLLS = ("ListStacks", "DescribeStacks", "DescribeStackEvents")

# Everything is on loopback, where no proxy belongs.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Call(TypedDict):
    service: str
    action: str
    write: bool
    isFaulted: bool
    atMs: int


@dataclass(frozen=True)
class Run:
    began: float
    ended: float
    peak_mib: float
    calls: list[Call]

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    @property
    def writes(self) -> int:
        return sum(call["write"] for call in self.calls)


@dataclass(frozen=True)
class Cloud:
    binary: Path
    url: str
    home: Path
    variables: dict[str, str] = field(default_factory=dict)

    def control(self, method: str, what: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        url = f"{self.url}/_sandbox/{what}"
        return fetch(urllib.request.Request(url, data, method=method))

    def calls(self) -> list[Call]:
        return cast(list[Call], json.loads(self.control("GET", "calls")))

    def all(self, kind: str) -> list[Any]:
        resources = json.loads(self.control("GET", "resources"))
        return [it["properties"] for it in resources if it["type"] == f"AWS::{kind}"]

    def during(self, seconds: float) -> list[Call]:
        began = time.time()
        time.sleep(seconds)
        return [c for c in self.calls() if 0 <= c["atMs"] / 1000 - began < seconds]

    def cloudformation(self, action: str, **fields: str) -> ElementTree.Element:
        scope = f"test/20260101/{REGION}/cloudformation/aws4_request"
        request = urllib.request.Request(
            self.url,
            urllib.parse.urlencode({"Action": action, **fields}).encode(),
            {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, Signature=0"},
        )
        return ElementTree.fromstring(fetch(request))

    def span(self, stack: str, first_status: str) -> tuple[float, float]:
        """When the stack's last operation began and ended, by its own events."""
        newest_first: list[tuple[str, float]] = []
        page: dict[str, str] = {}
        while first_status not in dict(newest_first):
            reply = self.cloudformation("DescribeStackEvents", StackName=stack, **page)
            page = {"NextToken": reply.findtext(".//{*}NextToken", "none")}
            for event in reply.iterfind(".//{*}StackEvents/{*}member"):
                if event.findtext("{*}LogicalResourceId") == stack:
                    at = datetime.fromisoformat(event.findtext("{*}Timestamp", ""))
                    status = event.findtext("{*}ResourceStatus", "")
                    newest_first.append((status, at.timestamp()))
        began = next(at for status, at in newest_first if status == first_status)
        return began, newest_first[0][1]

    def write(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "PATH": "/usr/bin:/bin",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            # A peer that overlooks the endpoint must reach nothing else.
            "HTTPS_PROXY": "http://127.0.0.1:1",
            "NO_PROXY": "127.0.0.1",
            **self.variables,
        }

    def start(
        self, program: Path, arguments: str, output: IO[str]
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [str(program), *arguments.split()],
            cwd=self.home,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def run(self, program: Path, arguments: str) -> Run:
        """Fails if the program does. The peak is that of its largest process."""
        self.control("DELETE", "calls")
        with tempfile.TemporaryFile("w+") as output:
            began = time.time()
            with self.start(program, arguments, output) as process:
                _, status, usage = os.wait4(process.pid, 0)
                ended = time.time()
            if status != 0:
                output.seek(0)
                raise RuntimeError(f"{program.name} failed:\n{output.read()[-4000:]}")
        per_mib = 1 << (20 if sys.platform == "darwin" else 10)
        return Run(began, ended, usage.ru_maxrss / per_mib, self.calls())

    def keelctl(self, arguments: str) -> Run:
        return self.run(self.binary, arguments)


def fetch(request: urllib.request.Request) -> bytes:
    with OPENER.open(request, timeout=120) as reply:
        return cast(bytes, reply.read())


@contextmanager
def serve(binary: Path, time_scale: float) -> Iterator[Cloud]:
    command = [str(binary), "sandbox", "serve", "--listen", "127.0.0.1:0"]
    command += ["--time-scale", str(time_scale)]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(
            command,
            env={"HOME": home},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server,
    ):
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            if not url:
                raise RuntimeError("the sandbox did not start")
            yield Cloud(binary, url, Path(home))
        finally:
            server.terminate()


def tally(calls: list[Call]) -> str:
    actions = Counter(call["action"] for call in calls).most_common(8)
    writes = sum(call["write"] for call in calls)
    parts = ", ".join(f"{times} {action}" for action, times in actions)
    return f"{len(calls)} calls, {writes} writes ({parts})"


def verdict(target: str, is_met: bool) -> None:
    print(f"{'met' if is_met else 'MISSED'}: {target}")
