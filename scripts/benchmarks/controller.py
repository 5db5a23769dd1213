"""Measures `keelctl controller` with many objects, on Linux.

It runs against a real kube-apiserver, as the service account of deploy/base, and
against a sandbox. Each object has a template of its own in one GitRepository. A
`hold` fault keeps every creation running until all are, which is the worst case
for both memory and polling.
"""

import hashlib
import io
import json
import socket
import ssl
import statistics
import subprocess
import tarfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .rig import ROOT, TOOLS, Cloud, serve, tally, verdict

OBJECTS = 1000
REVISIONS = 5
SOURCE_CRDS = ROOT.parent / "shared/data/flux"
INTERVAL_SECONDS = 60
HOLD_SECONDS = 30
POLLS = ("ListStacks", "DescribeStackEvents")

TEMPLATE = """\
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: v%d}
"""


@dataclass(frozen=True)
class Cluster:
    home: Path
    url: str

    def kubectl(self, *args: str, stdin: str = "") -> str:
        command = [str(TOOLS / "kubectl/bin/kubectl"), "-n", "flux-system", *args]
        command += ["--server", self.url, "--token=admin", "--insecure-skip-tls-verify"]
        return subprocess.run(
            command,
            env={"HOME": str(self.home)},
            input=stdin,
            check=True,
            capture_output=True,
            text=True,
        ).stdout

    def is_up(self) -> bool:
        try:
            return self.kubectl("get", "--raw", "/readyz") == "ok"
        except subprocess.CalledProcessError:
            return False

    def kubeconfig(self) -> str:
        token = self.kubectl("create", "token", "cfn-controller").strip()
        server = {"server": self.url, "insecure-skip-tls-verify": True}
        config = {
            "current-context": "it",
            "clusters": [{"name": "it", "cluster": server}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "users": [{"name": "it", "user": {"token": token}}],
        }
        return json.dumps(config)

    def offer(self, artifact: dict[str, str]) -> None:
        """Without kubectl, whose start would be timed too."""
        path = "apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories"
        request = urllib.request.Request(
            f"{self.url}/{path}/templates/status",
            json.dumps({"status": {"artifact": artifact}}).encode(),
            {
                "Authorization": "Bearer admin",
                "Content-Type": "application/merge-patch+json",
            },
            method="PATCH",
        )
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.load_verify_locations(self.home / "certs/apiserver.crt")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        opener.open(request, timeout=30).close()

    def ready_at(self, revision: str) -> int:
        column = "jsonpath={.items[*].status.lastAppliedRevision}"
        return self.kubectl("get", "cfnstack", "-o", column).split().count(revision)


class Artifacts(SimpleHTTPRequestHandler):
    downloads = 0

    def log_message(self, *_: object) -> None:
        Artifacts.downloads += 1


@contextmanager
def running(
    command: list[str], cloud: Cloud, log: str
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        (cloud.home / log).open("wb") as output,
        subprocess.Popen(
            command,
            cwd=cloud.home,
            env=cloud.environment(),
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def until(what: str, is_so: Callable[[], bool], pause: float) -> None:
    deadline = time.time() + 1200
    while not is_so():
        if time.time() > deadline:
            raise RuntimeError(f"never happened: {what}")
        time.sleep(pause)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def start_cluster(cloud: Cloud, cleanup: ExitStack) -> Cluster:
    port, store = free_port(), f"http://127.0.0.1:{free_port()}"
    key = ["openssl", "genrsa", "-out", str(cloud.home / "sa.key")]
    subprocess.run(key, check=True, capture_output=True)
    (cloud.home / "tokens.csv").write_text("admin,me,me,system:masters\n")
    servers = {
        "etcd": f"""--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store}
            --advertise-client-urls={store}
            --listen-peer-urls=http://127.0.0.1:{free_port()}""",
        "kube-apiserver": f"""--etcd-servers={store} --secure-port={port}
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --cert-dir=certs
            --endpoint-reconciler-type=none --token-auth-file=tokens.csv
            --authorization-mode=RBAC --service-account-key-file=sa.key
            --service-account-signing-key-file=sa.key
            --service-account-issuer=https://127.0.0.1
            --service-cluster-ip-range=10.0.0.0/24""",
    }
    for name, flags in servers.items():
        command = [str(TOOLS / "apiserver/bin" / name), *flags.split()]
        cleanup.enter_context(running(command, cloud, f"{name}.log"))
    cluster = Cluster(cloud.home, f"https://127.0.0.1:{port}")
    until("the API server's start", cluster.is_up, 1)
    cluster.kubectl("create", "namespace", "flux-system")
    for crd in SOURCE_CRDS.glob("source.*.yaml"):
        cluster.kubectl("create", "-f", str(crd))
    cluster.kubectl("apply", "-k", str(ROOT / "deploy/base"))
    cluster.kubectl("wait", "crd", "--all", "--for", "condition=Established")
    return cluster


def declare(cluster: Cluster, count: int) -> None:
    source = {
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "GitRepository",
        "metadata": {"name": "templates"},
        "spec": {"interval": "1h", "url": "https://git.example/templates"},
    }
    stacks = [
        {
            "apiVersion": "cloudformation.contrib.fluxcd.io/v1alpha1",
            "kind": "CloudFormationStack",
            "metadata": {"name": f"bench-{index}"},
            "spec": {
                "interval": f"{INTERVAL_SECONDS}s",
                "templatePath": f"{index}.yaml",
                "sourceRef": {"kind": "GitRepository", "name": "templates"},
            },
        }
        for index in range(count)
    ]
    everything = {"apiVersion": "v1", "kind": "List", "items": [source, *stacks]}
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(everything))


def commit(cluster: Cluster, url: str, versions: list[int]) -> tuple[str, float]:
    """Gives the revision, and a time from before the API server had it."""
    name = f"{sum(versions)}.tar.gz"
    with tarfile.open(cluster.home / name, "w:gz") as archive:
        for index, version in enumerate(versions):
            text = (TEMPLATE % version).encode()
            entry = tarfile.TarInfo(f"{index}.yaml")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))
    digest = hashlib.sha256((cluster.home / name).read_bytes()).hexdigest()
    artifact = {
        "url": f"{url}/{name}",
        "path": name,
        "revision": f"main@sha1:{digest[:40]}",
        "digest": f"sha256:{digest}",
        "lastUpdateTime": "2026-01-01T00:00:00Z",
    }
    began = time.time()
    cluster.offer(artifact)
    return artifact["revision"], began


def report_creation(cloud: Cloud, cluster: Cluster, url: str, count: int) -> None:
    def sent() -> int:
        return sum(call["action"] == "ExecuteChangeSet" for call in cloud.calls())

    cloud.control("POST", "faults", {"kind": "hold"})
    revision, began = commit(cluster, url, [0] * count)
    until("all creations", lambda: sent() >= count, 10)
    last = max(call["atMs"] for call in cloud.calls() if call["write"]) / 1000
    print(f"all {count} creations were sent in {last - began:.0f} s")
    held = cloud.during(HOLD_SECONDS)
    polls = sum(call["action"] in POLLS for call in held) / HOLD_SECONDS
    print(f"while all run: {polls:.1f} polls a second; {tally(held)}")
    verdict("at most 5 polls a second", round(polls, 1) <= 5)
    released = time.time()
    cloud.control("DELETE", "faults")
    until("all being Ready", lambda: cluster.ready_at(revision) == count, 5)
    print(f"all were Ready {time.time() - released:.0f} s after the hold ended")
    print(f"in all: {tally(cloud.calls())}")


def time_revision(
    cloud: Cloud, cluster: Cluster, url: str, versions: list[int]
) -> float:
    cloud.control("DELETE", "calls")
    revision, began = commit(cluster, url, versions)
    # Listing the objects is heavy, and must not slow what is being timed.
    time.sleep(3)
    until("the revision", lambda: cluster.ready_at(revision) == len(versions), 3)
    [made] = [call for call in cloud.calls() if call["action"] == "CreateChangeSet"]
    return made["atMs"] / 1000 - began


def measure(cloud: Cloud, count: int, revisions: int, cleanup: ExitStack) -> None:
    cluster = start_cluster(cloud, cleanup)
    handler = partial(Artifacts, directory=str(cloud.home))
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    (cloud.home / "kubeconfig").write_text(cluster.kubeconfig())
    declare(cluster, count)
    flags = ["--kubeconfig=kubeconfig", "--metrics-addr=0", "--health-addr=0"]
    command = [str(cloud.binary), "controller", *flags]
    controller = cleanup.enter_context(running(command, cloud, "controller.log"))

    report_creation(cloud, cluster, url, count)
    rest = INTERVAL_SECONDS * 1.1
    cloud.control("DELETE", "calls")
    calls = cloud.during(rest)
    print(f"at rest for {rest:.0f} s: {tally(calls)}")
    verdict("no write at rest", not any(call["write"] for call in calls))
    versions, delays = [0] * count, []
    for number in range(revisions):
        versions[number * count // revisions] += 1
        delays.append(time_revision(cloud, cluster, url, versions))
    print(
        f"from a revision that changes one template to CreateChangeSet: "
        f"median {statistics.median(delays):.2f} s, {min(delays):.2f} to "
        f"{max(delays):.2f} s; {Artifacts.downloads} downloads of {revisions + 1} artifacts"
    )
    status = Path(f"/proc/{controller.pid}/status").read_text()
    peak, code = (
        int(status.split(key)[1].split()[0]) / 1024 for key in ("VmHWM:", "RssFile:")
    )
    print(f"peak resident memory: {peak:.0f} MiB, of which {code:.0f} is the program")
    verdict("CreateChangeSet in under 1 s", statistics.median(delays) < 1)
    verdict("under 150 MiB", peak < 150)


def report(binary: Path) -> None:
    with serve(binary, 0.01) as cloud, ExitStack() as cleanup:
        measure(cloud, OBJECTS, REVISIONS, cleanup)
