"""Stacks: their lifecycle, their failures, and what CloudFormation refuses."""

import pytest
from support import (
    att,
    parameter,
    queue,
    ref,
    refused,
    resource,
    template,
    until,
    values,
)

YAML = """
Description: café
Parameters:
  Size: {Type: String, AllowedValues: [small, large], Default: small}
  Secret: {Type: String, NoEcho: true}
  Zones: {Type: CommaDelimitedList, Default: "a, b"}
Conditions:
  Large: !Equals [!Ref Size, large]
Resources:
  Name:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: !Sub "${Queue.Arn} é"}
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs}}
  Extra: {Type: AWS::SQS::Queue, Condition: Large}
Outputs:
  Value: {Value: !GetAtt Name.Value}
  Zone: {Value: !Select [1, !Ref Zones]}
"""


def test_a_template_is_evaluated_and_leaves_nothing_behind(aws):
    assert aws.resources() == []
    tags = [{"Key": "team", "Value": "data"}]
    stack_id = aws.create("s", YAML, Parameters=values(Secret="hush"), Tags=tags)
    arn = "arn:aws:sqs:us-west-2:123456789012:jobs"
    assert aws.outputs("s") == {"Value": f"{arn} é", "Zone": "b"}
    assert values(Secret="****")[0] in aws.stack("s")["Parameters"]
    assert [q["Tags"] for q in aws.properties("SQS::Queue")] == [tags]
    assert aws.cfn.get_template(StackName="s")["TemplateBody"] == YAML.replace("é", "?")
    aws.delete("s")
    assert aws.resources() == []
    assert aws.stack(stack_id)["StackStatus"] == "DELETE_COMPLETE"
    with refused("ValidationError", "does not exist"):
        aws.stack("s")
    aws.cfn.delete_stack(StackName="s")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (template(A=queue()) + " " * 51_200, "less than or equal to 51200"),
        (template(A=resource("Nope::Nope")), "Unrecognized resource types"),
        (template(A=parameter(ref("B"))), "Unresolved resource dependencies [B]"),
        (template(A=parameter(ref("B")), B=parameter(ref("A"))), "Circular"),
        (template(parameters={"P": {"Type": "String"}}, A=queue()), "must have values"),
        ("Resources: [", "not well-formed"),
        ("Transform: AWS::Serverless-2016-10-31", "No transform named"),
    ],
    ids=["size", "type", "ref", "cycle", "parameter", "syntax", "transform"],
)
def test_bad_templates(aws, body, message):
    with refused("ValidationError", message):
        aws.create("s", body)
    assert aws.resources() == []


def test_bad_requests(aws):
    body = template(A=queue())
    with refused("ValidationError", "stackName"):
        aws.create("no_underscores", body)
    with refused("ValidationError", "at 'tags'"):
        aws.create("s", body, Tags=[{"Key": f"k{n}", "Value": "v"} for n in range(51)])
    role = template(R=resource("IAM::Role", RoleName="r"))
    with refused("InsufficientCapabilitiesException", "CAPABILITY_NAMED_IAM"):
        aws.cfn.create_stack(StackName="s", TemplateBody=role)
    with refused("InvalidAction"):
        aws.cfn.list_stack_sets()
    aws.create("s", body)
    with refused("AlreadyExistsException"):
        aws.create("s", body)
    with refused("ValidationError", "No updates are to be performed"):
        aws.update("s", body)


def test_a_failed_create_cancels_siblings_and_can_only_be_deleted(aws):
    aws.fault("resource", logicalId="A", operation="create", reason="boom")
    body = template(A=queue(), B=queue())
    aws.create("s", body, "ROLLBACK_COMPLETE")
    assert aws.failures("s") == [("A", "boom"), ("B", "Resource creation cancelled")]
    assert aws.resources("SQS::Queue") == []
    with refused("ValidationError", "ROLLBACK_COMPLETE state and can not be updated"):
        aws.update("s", body)
    aws.delete("s")


def test_an_unknown_property_fails_its_resource(aws):
    aws.create("s", template(A=queue(Colour="red")), "ROLLBACK_COMPLETE")
    assert "extraneous key [Colour]" in aws.failures("s")[0][1]


def test_a_stack_in_progress_takes_no_update_and_can_be_cancelled(aws):
    aws.create("s", template(A=parameter("1")))
    aws.fault("hold", operation="update")
    aws.update("s", template(A=parameter("2")), None)
    until(lambda: aws.properties("SSM::Parameter")[0]["Value"] == "2")
    with refused("ValidationError", "UPDATE_IN_PROGRESS state and can not be updated"):
        aws.update("s", template(A=parameter("3")))
    with refused("ValidationError", "cannot be deleted"):
        aws.cfn.delete_stack(StackName="s")
    aws.cfn.cancel_update_stack(StackName="s")
    aws.heal()
    aws.settle("s", "UPDATE_ROLLBACK_COMPLETE")
    assert aws.properties("SSM::Parameter")[0]["Value"] == "1"


def test_a_creation_can_be_interrupted_by_a_deletion(aws):
    aws.fault("hold", operation="create")
    aws.create("s", template(A=queue()), None)
    until(lambda: aws.resources("SQS::Queue"))
    aws.delete("s")
    assert aws.resources() == []


def test_a_replacement_creates_first_and_is_undone_by_a_rollback(aws):
    def body(name):
        return template(Q=queue(QueueName=name), P=parameter(att("Q.QueueName")))

    aws.create("s", body("one"))
    aws.update("s", body("two"))
    statuses = [event["ResourceStatus"] for event in aws.events("s")]
    cleanup = statuses.index("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
    assert cleanup < statuses.index("DELETE_IN_PROGRESS")
    aws.fault("resource", logicalId="P", operation="update", times=1)
    aws.update("s", body("three"), "UPDATE_ROLLBACK_COMPLETE")
    assert [q["QueueName"] for q in aws.properties("SQS::Queue")] == ["two"]
    assert aws.properties("SSM::Parameter")[0]["Value"] == "two"


def test_a_fixed_name_blocks_a_replacement(aws):
    aws.create("s", template(Q=queue(QueueName="q")))
    body = template(Q=queue(QueueName="q", FifoQueue=True))
    aws.update("s", body, "UPDATE_ROLLBACK_COMPLETE")
    assert "custom-named resource" in aws.failures("s")[0][1]


@pytest.mark.parametrize("skip", [[], ["A"]])
def test_a_failed_rollback_can_be_continued(aws, skip):
    aws.create("s", template(A=parameter("1")))
    aws.fault("resource", operation="update", times=2 + len(skip))
    aws.update("s", template(A=parameter("2")), "UPDATE_ROLLBACK_FAILED")
    with refused("ValidationError", "can not be updated"):
        aws.update("s", template(A=parameter("3")))
    aws.cfn.continue_update_rollback(StackName="s", ResourcesToSkip=skip)
    aws.settle("s", "UPDATE_ROLLBACK_COMPLETE")


def test_with_rollback_disabled(aws):
    aws.fault("resource", logicalId="B", times=1)
    body = template(A=queue(QueueName="a"), B=queue())
    aws.create("s", body, "CREATE_FAILED", DisableRollback=True)
    assert len(aws.resources("SQS::Queue")) == 1
    with refused("ValidationError", "non-terminal"):
        aws.update("s", body)
    aws.update("s", body, DisableRollback=True)
    renamed = template(A=queue(QueueName="b"), B=queue())
    aws.update("s", renamed, "UPDATE_FAILED", DisableRollback=True)
    assert "Replacement type updates not supported" in aws.failures("s")[-2][1]
    aws.cfn.rollback_stack(StackName="s")
    aws.settle("s", "UPDATE_ROLLBACK_COMPLETE")


def test_a_failed_create_whose_rollback_fails(aws):
    aws.fault("resource", logicalId="B", operation="create")
    aws.fault("resource", logicalId="A", operation="delete", times=1)
    aws.create("s", template(A=queue(), B=parameter(ref("A"))), "ROLLBACK_FAILED")
    aws.delete("s")
    assert aws.resources() == []


@pytest.mark.parametrize(
    "way", [{"RetainResources": ["B"]}, {"DeletionMode": "FORCE_DELETE_STACK"}]
)
def test_a_full_bucket_fails_a_deletion(aws, way):
    kept = {**queue(), "DeletionPolicy": "Retain"}
    aws.create("s", template(B=resource("S3::Bucket", BucketName="data"), Q=kept))
    aws.client("s3").put_object(Bucket="data", Key="k", Body=b"v")
    with refused("ValidationError", "DELETE_FAILED"):
        aws.delete("s", **way)
    aws.delete("s", "DELETE_FAILED")
    assert "not empty" in aws.failures("s")[0][1]
    aws.delete("s", **way)
    assert {r["type"] for r in aws.resources()} == {
        "AWS::S3::Bucket",
        "AWS::SQS::Queue",
    }


def test_termination_protection(aws):
    aws.create("s", template(A=queue()), EnableTerminationProtection=True)
    with refused("ValidationError", "TerminationProtection is enabled"):
        aws.delete("s")
    aws.cfn.update_termination_protection(
        StackName="s", EnableTerminationProtection=False
    )
    aws.delete("s")


def test_an_export_in_use_is_frozen(aws):
    def exporting(value):
        return template({"O": {"Value": value, "Export": {"Name": "e"}}}, A=queue())

    importing = template(P=parameter({"Fn::ImportValue": "e"}))
    aws.create("early", importing, "ROLLBACK_COMPLETE")
    aws.create("base", exporting("1"))
    aws.create("twin", exporting("1"), "ROLLBACK_COMPLETE")
    aws.create("user", importing)
    assert aws.cfn.list_imports(ExportName="e")["Imports"] == ["user"]
    aws.update("base", exporting("2"), "UPDATE_ROLLBACK_COMPLETE")
    assert [e["Value"] for e in aws.cfn.list_exports()["Exports"]] == ["1"]
    aws.delete("base", "UPDATE_ROLLBACK_COMPLETE")
    assert "in use by user" in aws.stack("base")["StackStatusReason"]
    aws.delete("user")
    aws.delete("base")


def test_listings_are_paged(aws):
    aws.create("s", template(**{f"Q{n}": queue() for n in range(120)}))
    assert len(aws.cfn.describe_stack_events(StackName="s")["StackEvents"]) == 100
    assert len({event["EventId"] for event in aws.events("s")}) == 2 + 3 * 120
    assert len(aws.cfn.describe_stack_resources(StackName="s")["StackResources"]) == 100
    pages = aws.cfn.get_paginator("list_stack_resources").paginate(StackName="s")
    assert [len(page["StackResourceSummaries"]) for page in pages] == [100, 20]


def test_drift(aws):
    body = template(
        A=parameter("1", Name="a"), B=parameter("1", Name="b"), C=queue(DelaySeconds=1)
    )
    aws.create("s", body, Tags=[{"Key": "team", "Value": "data"}])
    ssm = aws.client("ssm")
    ssm.put_parameter(Name="a", Value="2", Overwrite=True)
    ssm.remove_tags_from_resource(
        ResourceType="Parameter", ResourceId="a", TagKeys=["team"]
    )
    ssm.delete_parameter(Name="b")
    detection = aws.cfn.detect_stack_drift(StackName="s")["StackDriftDetectionId"]
    status = aws.cfn.describe_stack_drift_detection_status
    verdict = until(
        lambda: status(StackDriftDetectionId=detection).get("StackDriftStatus")
    )
    assert verdict == "DRIFTED"
    found = aws.cfn.describe_stack_resource_drifts(StackName="s")["StackResourceDrifts"]
    statuses = [drift["StackResourceDriftStatus"] for drift in found]
    assert statuses == ["MODIFIED", "DELETED", "IN_SYNC"]
    paths = [d["PropertyPath"] for d in found[0]["PropertyDifferences"]]
    assert paths == ["/Value", "/Tags/team"]


def test_language_extensions(aws):
    body = """
    Transform: AWS::LanguageExtensions
    Parameters: {Names: {Type: CommaDelimitedList, Default: "a,b"}}
    Resources:
      Fn::ForEach::Queues:
        - Name
        - !Ref Names
        - Queue${Name}: {Type: AWS::SQS::Queue, Properties: {QueueName: !Ref Name}}
    Outputs:
      Json: {Value: {Fn::ToJsonString: {n: {Fn::Length: !Ref Names}}}}
      Last: {Value: !GetAtt Queueb.QueueName}
    """
    aws.create("s", body)
    assert aws.outputs("s") == {"Json": '{"n":2}', "Last": "b"}
