#!/usr/bin/env python3
"""Records the README's edit against the sandbox, as the animation docs/demo.svg."""

import argparse
import subprocess
import tempfile
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LINE_HEIGHT = 19
COLOURS = {"$": "#7ee787", "±": "#d2a8ff", "~": "#e3b341"}
STYLE = (
    "text{font:14px ui-monospace,Menlo,Consolas,monospace;white-space:pre;"
    "animation:show 0s backwards}@keyframes show{from{opacity:0}}"
    "@media(prefers-reduced-motion){text{animation:none}}"
)


def session(binary: Path, home: Path) -> list[str]:
    def run(arguments: str) -> list[str]:
        command = [str(binary), *arguments.split(), "--sandbox"]
        variables = {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
        ran = subprocess.run(
            command, cwd=home, env=variables, check=True, capture_output=True, text=True
        )
        return [f"$ keelctl {arguments} --sandbox", *ran.stdout.splitlines(), ""]

    text = (ROOT / "examples/cluster.yaml").read_text()
    (home / "cluster.yaml").write_text(text)
    run("apply -f cluster.yaml --yes")
    edited = text.replace("m5.large", "m6i.large").replace("maxSize: 10", "maxSize: 20")
    (home / "cluster.yaml").write_text(edited)
    return run("apply -f cluster.yaml --yes") + run("plan -f cluster.yaml")


def drawing(lines: list[str]) -> str:
    rows, seconds = [], 0.0
    for number, line in enumerate(lines, start=1):
        seconds += 1.0 if line.startswith(("$", "Applied")) else 0.08
        colour = COLOURS.get(line.strip()[:1], "#e6edf3")
        place = f'x="16" y="{8 + number * LINE_HEIGHT}" fill="{colour}"'
        delay = f'style="animation-delay:{seconds:.2f}s"'
        rows.append(f"<text {place} {delay}>{escape(line)}</text>\n")
    size = f'width="720" height="{8 + len(lines) * LINE_HEIGHT}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} xml:space="preserve">\n'
        f'<style>{STYLE}</style>\n<rect {size} rx="6" fill="#0d1117"/>\n'
        f"{''.join(rows)}</svg>\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the keelctl to record")
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as home:
        lines = session(binary, Path(home))
    (ROOT / "docs/demo.svg").write_text(drawing(lines))


if __name__ == "__main__":
    main()
