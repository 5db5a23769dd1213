"""keelctl and its peers, each deploying the same stacks in its usual way."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .rig import REGION, TOOLS, Cloud, Run

PROJECT = "bench"

# A parameter usually takes 2 s, so the hold sets the time.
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
  templatePath: templates/it.yaml
  stackParameters: [{key: Value, value: %s}]
"""

MODULE = """\
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
provider "aws" {
  skip_metadata_api_check    = true
  skip_requesting_account_id = true
}
resource "aws_cloudformation_stack" "it" {
  for_each      = toset(%s)
  name          = each.key
  template_body = file("templates/it.yaml")
  parameters    = { Value = "%s" }
}
"""


def stack_names(count: int) -> list[str]:
    return [f"{PROJECT}-{index}" for index in range(count)]


@dataclass(frozen=True)
class Tool:
    name: str
    program: Path
    # Writes the files for so many stacks with this value, and gives the arguments.
    describe: Callable[[Cloud, int, str], str]

    def prepare(self, cloud: Cloud, count: int, value: str) -> Callable[[], Run]:
        cloud.write("templates/it.yaml", TEMPLATE)
        arguments = self.describe(cloud, count, value)
        return lambda: cloud.run(self.program, arguments)


def for_keelctl(cloud: Cloud, count: int, value: str) -> str:
    cloud.write("it.yaml", "".join(MANIFEST % (it, value) for it in stack_names(count)))
    return "apply -f it.yaml --yes"


def for_aws_cli(_: Cloud, count: int, value: str) -> str:
    [name] = stack_names(count)
    flags = f"--template-file templates/it.yaml --parameter-overrides Value={value}"
    return f"cloudformation deploy --stack-name {name} {flags}"


def for_sceptre(cloud: Cloud, count: int, value: str) -> str:
    cloud.write("config/config.yaml", f"{{project_code: {PROJECT}, region: {REGION}}}")
    stack = {"template": {"path": "it.yaml"}, "parameters": {"Value": value}}
    for index in range(count):
        cloud.write(f"config/{index}.yaml", json.dumps(stack))
    return "launch --yes ."


def for_tofu(cloud: Cloud, count: int, value: str) -> str:
    cloud.write("main.tf", MODULE % (json.dumps(stack_names(count)), value))
    if not (cloud.home / ".terraform").exists():
        cloud.run(TOFU.program, f"init -plugin-dir={TOOLS / 'tofu-aws/plugins'}")
    return "apply -auto-approve"


AWS_CLI = Tool("AWS CLI", TOOLS / "peers/bin/aws", for_aws_cli)
SCEPTRE = Tool("Sceptre", TOOLS / "peers/bin/sceptre", for_sceptre)
TOFU = Tool("OpenTofu", TOOLS / "tofu-aws/bin/tofu", for_tofu)


def keelctl(binary: Path) -> Tool:
    return Tool("keelctl", binary, for_keelctl)


def installed(*peers: Tool) -> list[Tool]:
    for peer in peers:
        if not peer.program.exists():
            print(f"SKIPPED {peer.name}: run scripts/test --install")
    return [peer for peer in peers if peer.program.exists()]


def eksctl() -> Path | None:
    if not os.environ.get("EKSCTL"):
        print("SKIPPED eksctl: EKSCTL is not set")
        return None
    return Path(os.environ["EKSCTL"]).resolve()
