"""The time and the calls that a tool adds to CloudFormation's own, for one stack.

Each deploy has a sandbox of its own, in which things take from half to three times
as long as on AWS. A `hold` fault keeps the stack's one resource in progress until a
seeded time after the operation began.
The cloud's own time is the stack's span in its events, plus the change set's if
the tool made one. The added time is the process's wall time less that.
"""

import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean

from . import tools
from .rig import CHANGE_SET_SECONDS, SEED, serve, verdict

DEPLOYS = 10
STACK_SECONDS = (7.0, 33.0)
TIME_SCALES = (0.5, 3.0)
STARTS = ("ExecuteChangeSet", "CreateStack", "UpdateStack")
# Deploys mostly wait, but their starts must not compete for the processor.
STAGGER_SECONDS = 6


@dataclass(frozen=True)
class Result:
    beyond_stack: float
    added: float
    after_end: float
    calls: int


def measure(
    binary: Path, tool: tools.Tool, index: int, seconds: float, scale: float
) -> Result:
    time.sleep(index * STAGGER_SECONDS)
    operation = ("CREATE", "UPDATE")[index % 2]
    with serve(binary, scale) as cloud, ThreadPoolExecutor(1) as background:
        if operation == "UPDATE":
            tool.prepare(cloud, 1, "before")()
        deploy = tool.prepare(cloud, 1, "after")
        cloud.control("DELETE", "calls")
        cloud.control("POST", "faults", {"kind": "hold"})
        running = background.submit(deploy)
        while not running.done():
            time.sleep(1)
            starts = [call for call in cloud.calls() if call["action"] in STARTS]
            if starts:
                time.sleep(max(0, starts[0]["atMs"] / 1000 + seconds - time.time()))
                break
        cloud.control("DELETE", "faults")
        run = running.result()
        began, ended = cloud.span(tools.stack_names(1)[0], f"{operation}_IN_PROGRESS")
    beyond = run.seconds - (ended - began)
    previews = any(call["action"] == "CreateChangeSet" for call in run.calls)
    added = beyond - CHANGE_SET_SECONDS * scale * previews
    return Result(beyond, added, run.ended - ended, len(run.calls))


def spread(rng: random.Random, least: float, most: float) -> list[float]:
    """A random value from each of as many equal parts as there are deploys, shuffled."""
    part = (most - least) / DEPLOYS
    values = [least + part * (index + rng.random()) for index in range(DEPLOYS)]
    return rng.sample(values, DEPLOYS)


def report_tool(binary: Path, tool: tools.Tool) -> list[Result]:
    rng = random.Random(SEED)
    seconds = spread(rng, *STACK_SECONDS)
    scales = map(math.exp, spread(rng, *map(math.log, TIME_SCALES)))
    with ThreadPoolExecutor(DEPLOYS) as pool:
        results = list(
            pool.map(partial(measure, binary, tool), range(DEPLOYS), seconds, scales)
        )
    added, calls = [it.added for it in results], [it.calls for it in results]
    print(
        f"{tool.name}: adds {mean(added):.2f} s ({min(added):.2f} to {max(added):.2f}), "
        f"{mean(it.after_end for it in results):.2f} s of it after the end; "
        f"{mean(it.beyond_stack for it in results):.2f} s with its change set; "
        f"{mean(calls):.0f} calls, at most {max(calls)}"
    )
    return results


def report(binary: Path) -> None:
    ours = report_tool(binary, tools.keelctl(binary))
    added = mean(it.added for it in ours)
    peers = tools.installed(tools.AWS_CLI, tools.SCEPTRE, tools.TOFU)
    theirs = [mean(it.added for it in report_tool(binary, peer)) for peer in peers]
    verdict("a mean of 35 calls", mean(it.calls for it in ours) <= 35)
    if theirs:
        verdict("a tenth of the best peer's", added <= min(theirs) / 10)
