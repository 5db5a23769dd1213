#!/usr/bin/env python3
"""Writes the limits that the sandbox holds requests to, from botocore's models.

The table has each action that the sandbox's source names, and the one behind each
resource type that it has. Run this after adding either, or after raising boto3.
"""

import argparse
import importlib
import json
import re
import sys
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent / "crates/sandbox/src"
TABLE = SOURCE / "wire/limits.json"
SERVICES = [
    "autoscaling",
    "cloudformation",
    "ec2",
    "eks",
    "elb",
    "elbv2",
    "iam",
    "kms",
    "logs",
    "s3",
    "secretsmanager",
    "service-quotas",
    "ssm",
    "sts",
]
# The resource types that no action named `Create` and the type's own name makes.
ACTIONS = {
    "AWS::AutoScaling::LifecycleHook": "PutLifecycleHook",
    "AWS::AutoScaling::WarmPool": "PutWarmPool",
    "AWS::EC2::VPC": "CreateVpc",
    "AWS::EC2::VPCEndpoint": "CreateVpcEndpoint",
    "AWS::IAM::ManagedPolicy": "CreatePolicy",
    "AWS::IAM::Policy": "PutRolePolicy",
    "AWS::SSM::Parameter": "PutParameter",
}
# Longer enums, such as that of instance types, grow faster than the models do.
LONGEST_ENUM = 100
# The sandbox's regular expressions have no Unicode classes, so these are widened.
SPELLINGS = {
    r"\uD800\uDC00-\uDBFF\uDFFF": r"\x{10000}-\x{10FFFF}",
    r"\p{L}": r"a-zA-Z\x{AA}-\x{10FFFF}",
    r"\p{N}": "0-9",
    r"\p{Z}": " ",
}
UNSUPPORTED = re.compile(r"\\[pP]|\(\?[!=<]|\\u[dD][89a-fA-F]|\\[<>]|&&")

Shape = dict[str, Any]


def pattern_of(shape: Shape) -> str | None:
    pattern: str = shape.get("pattern", "")
    for theirs, ours in SPELLINGS.items():
        pattern = pattern.replace(theirs, ours)
    return None if not pattern or UNSUPPORTED.search(pattern) else pattern


class Service:
    """The shapes of one model that limit anything."""

    def __init__(self, model: Shape) -> None:
        self.model = model
        self.shapes: dict[str, Shape] = {}
        self.seen: set[str] = set()

    def wire_name(self, name: str, member: Shape) -> str:
        located: str = member.get("locationName", name)
        if self.model["metadata"]["protocol"] != "ec2":
            return located
        return str(member.get("queryName", located[0].upper() + located[1:]))

    def structure(self, shape: Shape) -> Shape:
        members: dict[str, Any] = {}
        required: list[str] = []
        for name, member in shape["members"].items():
            wire = self.wire_name(name, member)
            if self.add(member["shape"]):
                members |= {it.lower(): member["shape"] for it in (name, wire)}
            # A route has matched before this, and S3's requests are not read by name.
            is_named = member.get("location") != "uri" and not self.is_s3()
            if name in shape.get("required", []) and is_named:
                required.append(wire)
        return {"members": members, "required": required}

    def is_s3(self) -> bool:
        return bool(self.model["metadata"]["protocol"] == "rest-xml")

    def add(self, name: str) -> bool:
        """Adds a shape and those in it, and says whether it limits anything."""
        if name in self.seen:
            return name in self.shapes
        self.seen.add(name)
        shape = self.model["shapes"][name]
        bounds = [shape.get("min") or None, shape.get("max")]
        bounds = bounds if bounds != [None, None] else []
        limits: Shape = {}
        match shape["type"]:
            case "structure":
                limits = self.structure(shape)
            case "list" | "map":
                parts = {"member": "item", "key": "key", "value": "value"}
                for theirs, ours in parts.items():
                    if theirs in shape and self.add(shape[theirs]["shape"]):
                        limits[ours] = shape[theirs]["shape"]
                # AWS takes an empty map of tags, whatever its models say.
                if shape["type"] == "map":
                    bounds = [None, shape["max"]] if "max" in shape else []
                limits["size"] = bounds
            case "string":
                values = shape.get("enum", [])
                limits = {
                    "length": bounds,
                    "pattern": pattern_of(shape),
                    "enum": values if len(values) <= LONGEST_ENUM else [],
                }
            case "integer" | "long":
                limits = {"range": bounds and [shape.get("min"), shape.get("max")]}
        if limits := {key: value for key, value in limits.items() if value}:
            self.shapes[name] = limits
        return bool(limits)


def table() -> str:
    loader = importlib.import_module("botocore.loaders").Loader()
    source = "".join(path.read_text() for path in sorted(SOURCE.rglob("*.rs")))
    words = set(re.findall(r'"([A-Z]\w+)"', source))
    types = set(re.findall(r'"(AWS::\w+::\w+)"', source))
    sections = []
    for name in SERVICES:
        model = loader.load_service_model(name, "service-2")
        service, operations = Service(model), model["operations"]
        makers = {
            kind: ACTIONS.get(kind, "Create" + kind.split("::")[2])
            for kind in types
            if kind.split("::")[1].lower() == name != "cloudformation"
        }
        inputs = {}
        for key, action in sorted(({it: it for it in words} | makers).items()):
            shape = operations.get(action, {}).get("input", {}).get("shape")
            if shape and service.add(shape):
                inputs[key] = shape
        parts = [
            f'"{title}":{{\n'
            + ",\n".join(
                f'"{key}":{json.dumps(value, separators=(",", ":"))}'
                for key, value in sorted(rows.items())
            )
            + "}"
            for title, rows in (("inputs", inputs), ("shapes", service.shapes))
        ]
        sections.append(f'"{name.replace("-", "")}":{{{",".join(parts)}}}')
    return "{" + ",\n".join(sections) + "}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if it is stale")
    if not parser.parse_args().check:
        TABLE.write_text(table())
    elif TABLE.read_text() != table():
        sys.exit(f"{TABLE} is stale: run scripts/api_limits.py")


if __name__ == "__main__":
    main()
