"""Change sets, and nested stacks."""

import json

from support import (
    att,
    changes,
    parameter,
    queue,
    ref,
    refused,
    resource,
    template,
    values,
)


def test_a_create_change_set_makes_a_shell(aws):
    body = template(A=queue())
    with refused("ValidationError", "changeSetName"):
        aws.change_set("s", body, ChangeSetName="1st_try", ChangeSetType="CREATE")
    with refused("ValidationError", "does not exist"):
        aws.change_set("s", body)
    request = {"ChangeSetName": "c", "ChangeSetType": "CREATE"}
    first = aws.change_set("s", body, ClientToken="t", **request)
    again = aws.change_set("s", body, ClientToken="t", **request)
    assert again["ChangeSetId"] == first["ChangeSetId"]
    with refused("AlreadyExistsException"):
        aws.change_set("s", body, **request)
    sibling = aws.change_set("s", body, ChangeSetType="CREATE")
    assert changes(first)["A"]["Action"] == "Add"
    assert aws.stack("s")["StackStatus"] == "REVIEW_IN_PROGRESS"
    assert len(aws.resources("ChangeSet")) == 2

    for _ in range(2):
        aws.cfn.execute_change_set(
            ChangeSetName=first["ChangeSetId"], ClientRequestToken="go"
        )
    aws.settle("s", "CREATE_COMPLETE")
    assert {event["ClientRequestToken"] for event in aws.events("s")[1:]} == {"go"}
    assert aws.resources("ChangeSet") == []
    with refused("ChangeSetNotFound"):
        aws.cfn.describe_change_set(ChangeSetName=sibling["ChangeSetId"])
    with refused("InvalidChangeSetStatus"):
        aws.cfn.execute_change_set(ChangeSetName=first["ChangeSetId"])


def test_on_stack_failure_delete(aws):
    aws.fault("resource", operation="create")
    made = aws.change_set(
        "s", template(A=queue()), ChangeSetType="CREATE", OnStackFailure="DELETE"
    )
    aws.cfn.execute_change_set(ChangeSetName=made["ChangeSetId"])
    aws.settle(made["StackId"], "DELETE_COMPLETE")
    assert aws.resources() == []


def test_what_counts_as_a_change(aws):
    body = template(A=queue())
    aws.create("s", body, Tags=[{"Key": "k", "Value": "v"}])
    assert "didn't contain changes" in aws.change_set("s", body)["StatusReason"]
    described = json.dumps({**json.loads(body), "Description": "d", "Metadata": {}})
    assert "No updates are to be" in aws.change_set("s", described)["StatusReason"]

    outputs = aws.change_set("s", template({"O": {"Value": "1"}}, A=queue()))
    assert (outputs["ExecutionStatus"], outputs["Changes"]) == ("AVAILABLE", [])
    noted = aws.change_set("s", template(A={**queue(), "Metadata": {"a": "b"}}))
    assert changes(noted)["A"]["Scope"] == ["Metadata"]
    assert changes(aws.change_set("s", body, Tags=[]))["A"]["Scope"] == ["Tags"]


def test_details_and_the_readers_of_a_modified_resource(aws):
    def body(delay, **more):
        return template(
            parameters={"Name": {"Type": "String"}},
            Edited=queue(DelaySeconds=delay),
            Reader=resource("SNS::Topic", TopicName=att("Edited.QueueName")),
            Renamed=queue(QueueName=ref("Name")),
            Follower=parameter(ref("Renamed")),
            **more,
        )

    aws.create("s", body(1, Dropped=queue()), Parameters=values(Name="a"))
    topics = aws.resources("SNS::Topic")
    made = aws.change_set("s", body(2), Parameters=values(Name="b"))
    found = changes(made)
    assert {
        k: (c.get("Replacement"), c.get("PolicyAction")) for k, c in found.items()
    } == {
        "Dropped": (None, "Delete"),
        "Edited": ("False", None),
        "Follower": ("False", None),
        "Reader": ("Conditional", None),
        "Renamed": ("True", "ReplaceAndDelete"),
    }
    (detail,) = found["Reader"]["Details"]
    assert detail["Evaluation"] == "Dynamic"
    assert detail["CausingEntity"] == "Edited.QueueName"
    assert found["Follower"]["Details"][0]["ChangeSource"] == "ResourceReference"

    valued = aws.cfn.describe_change_set(
        ChangeSetName=made["ChangeSetId"], IncludePropertyValues=True
    )
    target = changes(valued)["Edited"]["Details"][0]["Target"]
    assert target["Path"] == "/Properties/DelaySeconds"
    assert (target["BeforeValue"], target["AfterValue"]) == ("1", "2")

    aws.cfn.execute_change_set(ChangeSetName=made["ChangeSetId"])
    aws.settle("s", "UPDATE_COMPLETE")
    assert aws.resources("SNS::Topic") == topics


def test_no_echo_values_stay_hidden(aws):
    secret = {"S": {"Type": "String", "NoEcho": True}}
    body = template(parameters=secret, P=parameter(ref("S")))
    aws.create("s", body, Parameters=values(S="hush1"))
    kept = [{"ParameterKey": "S", "UsePreviousValue": True}]
    assert aws.change_set("s", body, Parameters=kept)["Status"] == "FAILED"
    made = aws.change_set("s", body, Parameters=values(S="hush2"))
    valued = aws.cfn.describe_change_set(
        ChangeSetName=made["ChangeSetId"], IncludePropertyValues=True
    )
    assert list(changes(valued)) == ["P"]
    assert "hush" not in str([valued, aws.events("s"), aws.control("GET", "calls")])


def parent(aws, value, **more):
    child = template(
        {"Out": {"Value": att("P.Value")}},
        {"In": {"Type": "String"}},
        P=parameter(ref("In")),
    )
    s3 = aws.client("s3")
    if not aws.resources("S3::Bucket"):
        s3.create_bucket(Bucket="templates")
        s3.put_object(Bucket="templates", Key="child.json", Body=child)
    url = "https://templates.s3.us-west-2.amazonaws.com/child.json"
    nested = resource(
        "CloudFormation::Stack", TemplateURL=url, Parameters={"In": value}
    )
    return template({"Out": {"Value": att("Child.Outputs.Out")}}, Child=nested, **more)


def test_nested_stacks(aws):
    root = aws.create("s", parent(aws, "1"))
    (child,) = [s for s in aws.cfn.describe_stacks()["Stacks"] if "ParentId" in s]
    assert (child["ParentId"], child["RootId"]) == (root, root)
    assert list(changes(aws.change_set("s", parent(aws, "1")))) == ["Child"]
    same = aws.change_set("s", parent(aws, "1"), IncludeNestedStacks=True)
    assert same["Status"] == "FAILED"

    made = aws.change_set("s", parent(aws, "2"), IncludeNestedStacks=True)
    inner = changes(made)["Child"]["ChangeSetId"]
    assert list(changes(aws.cfn.describe_change_set(ChangeSetName=inner))) == ["P"]
    aws.cfn.execute_change_set(ChangeSetName=made["ChangeSetId"])
    aws.settle("s", "UPDATE_COMPLETE")
    assert aws.outputs("s") == {"Out": "2"}

    aws.fault("resource", logicalId="Late", times=1)
    late = {**queue(), "DependsOn": "Child"}
    aws.update("s", parent(aws, "3", Late=late), "UPDATE_ROLLBACK_COMPLETE")
    assert aws.properties("SSM::Parameter")[0]["Value"] == "2"

    aws.fault("resource", logicalId="P", times=2)
    aws.update("s", parent(aws, "4"), "UPDATE_ROLLBACK_FAILED")
    aws.cfn.continue_update_rollback(StackName="s")
    aws.settle("s", "UPDATE_ROLLBACK_COMPLETE")
    aws.delete("s")
    assert [item["id"] for item in aws.resources()] == ["templates"]


def test_a_nested_failure_surfaces_in_the_parent(aws):
    aws.fault("resource", logicalId="P", reason="boom")
    aws.create("s", parent(aws, "1"), "ROLLBACK_COMPLETE")
    (event,) = [e for e in aws.events("s") if e["ResourceStatus"] == "CREATE_FAILED"]
    assert "was not successfully created" in event["ResourceStatusReason"]
    assert aws.failures(event["PhysicalResourceId"])[0] == ("P", "boom")
