"""Many stacks: an apply that has nothing to do, and the polls while all are running."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import tools
from .rig import POLLS, Run, serve, tally, verdict

FEW, MANY = 50, 500
WATCHED = 100
WATCH_SECONDS = 30


def measure_unchanged(binary: Path, tool: tools.Tool, count: int) -> Run:
    with serve(binary, 0.001) as cloud:
        apply = tool.prepare(cloud, count, "one")
        apply()
        run = apply()
    print(
        f"{tool.name}, {count} stacks: {run.seconds:.2f} s, {run.peak_mib:.0f} MiB, "
        + tally(run.calls)
    )
    return run


def report_unchanged(binary: Path) -> None:
    ours = tools.keelctl(binary)
    few, many = (measure_unchanged(binary, ours, count) for count in (FEW, MANY))
    for peer in tools.installed(tools.SCEPTRE, tools.TOFU):
        for count in (FEW, MANY):
            measure_unchanged(binary, peer, count)
    verdict("no write", few.writes + many.writes == 0)
    verdict("linear", many.seconds / MANY <= 1.2 * few.seconds / FEW)
    verdict("under 60 MiB", many.peak_mib < 60)


def report_watching(binary: Path) -> None:
    with serve(binary, 0.01) as cloud, ThreadPoolExecutor(1) as background:
        cloud.control("POST", "faults", {"kind": "hold"})
        running = background.submit(
            tools.keelctl(binary).prepare(cloud, WATCHED, "one")
        )
        while not running.done() and WATCHED > sum(
            call["action"] == "ExecuteChangeSet" for call in cloud.calls()
        ):
            time.sleep(0.2)
        calls = cloud.during(WATCH_SECONDS)
        released = time.time()
        cloud.control("DELETE", "faults")
        after = running.result().ended - released
    rate = sum(call["action"] in POLLS for call in calls) / WATCH_SECONDS
    print(f"{WATCHED} stacks held for {WATCH_SECONDS} s: {tally(calls)}")
    print(f"{rate:.1f} polls a second; verified {after:.1f} s after the hold ended")
    verdict("at most 5 polls a second", rate <= 5)
