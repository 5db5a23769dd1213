"""What the tests share: clients, waiting, and small templates."""

import contextlib
import functools
import json
import time
import urllib.request

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

CAPABILITIES = ["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]


def until(probe):
    """Returns the first true value of `probe`. The limit only stops a hung test."""
    deadline = time.monotonic() + 60
    while not (value := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return value


@contextlib.contextmanager
def refused(code, message=""):
    with pytest.raises(ClientError) as caught:
        yield
    error = caught.value.response["Error"]
    assert error["Code"] == code, error
    assert message in error["Message"]


def resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


def queue(**properties):
    return resource("SQS::Queue", **properties)


def parameter(value, **properties):
    return resource("SSM::Parameter", Type="String", Value=value, **properties)


def ref(name):
    return {"Ref": name}


def att(name):
    return {"Fn::GetAtt": name.split(".", 1)}


def template(outputs=None, parameters=None, **resources):
    sections = {"Parameters": parameters, "Resources": resources, "Outputs": outputs}
    return json.dumps({key: value for key, value in sections.items() if value})


def values(**given):
    return [{"ParameterKey": k, "ParameterValue": v} for k, v in given.items()]


class Sandbox:
    def __init__(self, session, endpoint):
        assert endpoint.startswith("http://127.0.0.1:"), endpoint
        self.session = session
        self.endpoint = endpoint
        self.client = functools.cache(self._client)
        self.cfn = self.client("cloudformation")
        self.change_sets = 0

    def _client(self, service, region=None):
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        return self.session.client(
            service, region, endpoint_url=self.endpoint, config=config
        )

    def control(self, method, path, body=None):
        data = body and json.dumps(body).encode()
        url = f"{self.endpoint}/_sandbox/{path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, data, method=method)) as reply:
            return json.load(reply)

    def fault(self, kind, **fields):
        self.control("POST", "faults", {"kind": kind, **fields})

    def heal(self):
        self.control("DELETE", "faults")

    def resources(self, kind=""):
        everything = self.control("GET", "resources")
        return [item for item in everything if item["type"].endswith(kind)]

    def properties(self, kind):
        return [item["properties"] for item in self.resources(kind)]

    def stack(self, name):
        return self.cfn.describe_stacks(StackName=name)["Stacks"][0]

    def outputs(self, name):
        return {o["OutputKey"]: o["OutputValue"] for o in self.stack(name)["Outputs"]}

    def events(self, name):
        """Oldest first."""
        pages = self.cfn.get_paginator("describe_stack_events").paginate(StackName=name)
        return pages.build_full_result()["StackEvents"][::-1]

    def failures(self, name):
        return [
            (event["LogicalResourceId"], event["ResourceStatusReason"])
            for event in self.events(name)
            if event["ResourceStatus"].endswith("FAILED")
        ]

    def settle(self, name, expected):
        until(lambda: not self.stack(name)["StackStatus"].endswith("IN_PROGRESS"))
        assert self.stack(name)["StackStatus"] == expected, self.failures(name)

    def create(self, name, body, expected="CREATE_COMPLETE", **more):
        reply = self.cfn.create_stack(
            StackName=name, TemplateBody=body, Capabilities=CAPABILITIES, **more
        )
        if expected:
            self.settle(reply["StackId"], expected)
        return reply["StackId"]

    def update(self, name, body, expected="UPDATE_COMPLETE", **more):
        self.cfn.update_stack(
            StackName=name, TemplateBody=body, Capabilities=CAPABILITIES, **more
        )
        if expected:
            self.settle(name, expected)

    def delete(self, name, expected="DELETE_COMPLETE", **more):
        stack_id = self.stack(name)["StackId"]
        self.cfn.delete_stack(StackName=name, **more)
        self.settle(stack_id, expected)

    def change_set(self, name, body, **more):
        self.change_sets += 1
        more.setdefault("ChangeSetName", f"set-{self.change_sets}")
        arn = self.cfn.create_change_set(
            StackName=name, TemplateBody=body, Capabilities=CAPABILITIES, **more
        )["Id"]
        describe = functools.partial(self.cfn.describe_change_set, ChangeSetName=arn)
        until(lambda: describe()["Status"] != "CREATE_IN_PROGRESS")
        return describe()


def changes(change_set):
    listed = [change["ResourceChange"] for change in change_set["Changes"]]
    return {change["LogicalResourceId"]: change for change in listed}
