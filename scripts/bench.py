#!/usr/bin/env python3
"""Measures keelctl beside its peers, against the sandbox. See docs/performance.md."""

import argparse
import os
from pathlib import Path

from benchmarks import cluster, controller, deploy, fleet, stacks, throttled
from benchmarks.rig import SEED

ROWS = {
    "validate": cluster.report_validate,
    "plan": cluster.report_plan,
    "fleet": fleet.report,
    "watch": stacks.report_watching,
    "unchanged": stacks.report_unchanged,
    "deploy": deploy.report,
    "controller": controller.report,
    "create": cluster.report_create,
    "throttled": throttled.report,
}


def program(text: str) -> Path:
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise ValueError(text)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=program, help="the keelctl to measure")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="rows")
    args = parser.parse_args()
    print(f"SEED={SEED}")
    for name in args.only:
        print(f"== {name}", flush=True)
        ROWS[name](args.binary)
        load = os.getloadavg()
        print(f"load average: {load[0]:.1f}, and {load[1]:.1f} over 5 min", flush=True)


if __name__ == "__main__":
    main()
