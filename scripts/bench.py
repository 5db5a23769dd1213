"""What the benchmarks share: a sandbox of their own, and argument types."""

import json
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

REGION = "us-west-2"

# Everything is on loopback, where no proxy belongs.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Call(TypedDict):
    action: str
    write: bool
    atMs: int


@dataclass(frozen=True)
class Cloud:
    binary: Path
    url: str
    home: Path

    def control(self, method: str, what: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        url = f"{self.url}/_sandbox/{what}"
        return fetch(urllib.request.Request(url, data, method=method))

    def calls(self) -> list[Call]:
        return cast(list[Call], json.loads(self.control("GET", "calls")))

    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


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


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def program(text: str) -> Path:
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise ValueError(text)
    return path
