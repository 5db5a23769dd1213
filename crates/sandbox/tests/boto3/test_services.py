"""The smaller services, and the control interface."""

import urllib.error

import pytest
from botocore.exceptions import ConnectionClosedError
from support import att, queue, ref, refused, resource, template

TRUST = '{"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole"}]}'


def test_regions_zones_and_partitions(aws):
    def zones(region):
        found = aws.client("ec2", region).describe_availability_zones(
            Filters=[{"Name": "state", "Values": ["available"]}]
        )
        return {z["ZoneId"]: z["ZoneName"] for z in found["AvailabilityZones"]}

    assert zones("us-east-1")["use1-az3"] == "us-east-1e"
    with refused("SignatureDoesNotMatch", "valid region"):
        zones("us-west-9")
    caller = aws.client("sts", "cn-north-1").get_caller_identity()
    assert caller["Arn"].startswith("arn:aws-cn:iam::123456789012:")
    aws.create("s", template(A=queue()))
    assert aws.client("cloudformation", "eu-west-1").describe_stacks()["Stacks"] == []


def test_instance_types(aws):
    ec2 = aws.client("ec2")
    offered = ec2.describe_instance_type_offerings(
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": ["c4.large"]}],
    )["InstanceTypeOfferings"]
    zones = [o["Location"].removeprefix("us-west-2") for o in offered]
    assert zones == ["a", "b", "c", "-den-1a", "-lax-1a", "-lax-1b"]
    (arm,) = ec2.describe_instance_types(InstanceTypes=["m6g.xlarge"])["InstanceTypes"]
    assert arm["ProcessorInfo"]["SupportedArchitectures"] == ["arm64"]
    assert arm["VCpuInfo"]["DefaultVCpus"] == 4
    with refused("InvalidInstanceType"):
        ec2.describe_instance_types(InstanceTypes=["m5.enormous"])
    with refused("InvalidParameterValue", "filter"):
        ec2.describe_vpcs(Filters=[{"Name": "colour", "Values": ["red"]}])


def test_what_others_put_in_a_vpc_blocks_its_deletion(aws):
    vpc = resource("EC2::VPC", CidrBlock="10.0.0.0/16")
    aws.create("s", template({"Id": {"Value": ref("V")}}, V=vpc))
    ec2, vpc_id = aws.client("ec2"), aws.outputs("s")["Id"]
    subnet = ec2.create_subnet(VpcId=vpc_id, CidrBlock="10.0.0.0/24")["Subnet"]
    with refused("InvalidSubnet.Conflict"):
        ec2.create_subnet(VpcId=vpc_id, CidrBlock="10.0.0.0/20")
    with refused("InvalidSubnet.Range"):
        ec2.create_subnet(VpcId=vpc_id, CidrBlock="10.1.0.0/24")
    ec2.create_tags(Resources=[subnet["SubnetId"]], Tags=[{"Key": "k", "Value": "v"}])
    tagged = ec2.describe_subnets(Filters=[{"Name": "tag:k", "Values": ["v*"]}])
    assert len(tagged["Subnets"]) == 1
    aws.delete("s", "DELETE_FAILED")
    assert "has dependencies" in aws.failures("s")[0][1]
    ec2.delete_subnet(SubnetId=subnet["SubnetId"])
    aws.delete("s")
    assert aws.resources() == []


def test_a_subnet_takes_its_share_of_the_vpcs_ipv6_range(aws):
    whole = {"Fn::Select": [0, att("V.Ipv6CidrBlocks")]}
    share = {"Fn::Select": [1, {"Fn::Cidr": [whole, 8, 64]}]}
    block = resource("EC2::SubnetCidrBlock", SubnetId=ref("S"), Ipv6CidrBlock=share)
    body = template(
        V=resource("EC2::VPC", CidrBlock="10.0.0.0/16"),
        Six=resource(
            "EC2::VPCCidrBlock", VpcId=ref("V"), AmazonProvidedIpv6CidrBlock=True
        ),
        S=resource("EC2::Subnet", VpcId=ref("V"), CidrBlock="10.0.0.0/24"),
        Block={**block, "DependsOn": "Six"},
    )
    aws.create("s", body)
    assert aws.properties("EC2::Subnet")[0]["Ipv6CidrBlock"].endswith(":1::/64")
    assert aws.change_set("s", body)["Status"] == "FAILED"
    aws.delete("s")
    assert aws.resources() == []


def test_key_pairs(aws):
    ec2 = aws.client("ec2")
    with refused("InvalidKey.Format"):
        ec2.import_key_pair(KeyName="k", PublicKeyMaterial=b"nonsense")
    ec2.import_key_pair(KeyName="k", PublicKeyMaterial=b"ssh-ed25519 AAAA me@home")
    (key,) = ec2.describe_key_pairs(KeyNames=["k"], IncludePublicKey=True)["KeyPairs"]
    assert key["PublicKey"] == "ssh-ed25519 AAAA k\n"
    ec2.delete_key_pair(KeyName="k")
    with refused("InvalidKeyPair.NotFound"):
        ec2.describe_key_pairs(KeyNames=["k"])


def test_iam(aws):
    iam = aws.client("iam")
    iam.create_role(RoleName="r", AssumeRolePolicyDocument=TRUST)
    assert iam.get_role(RoleName="r")["Role"]["AssumeRolePolicyDocument"]["Statement"]
    with refused("NoSuchEntity"):
        iam.attach_role_policy(RoleName="r", PolicyArn="arn:aws:iam::aws:policy/Nope")
    arn = iam.create_policy(PolicyName="p", PolicyDocument=TRUST)["Policy"]["Arn"]
    iam.attach_role_policy(RoleName="r", PolicyArn=arn)
    attached = iam.list_attached_role_policies(RoleName="r")["AttachedPolicies"]
    assert attached == [{"PolicyName": "p", "PolicyArn": arn}]
    with refused("DeleteConflict"):
        iam.delete_role(RoleName="r")
    iam.detach_role_policy(RoleName="r", PolicyArn=arn)
    iam.delete_policy(PolicyArn=arn)
    iam.delete_role(RoleName="r")
    assert aws.resources() == []


def test_image_parameters(aws):
    eks = "/aws/service/eks/optimized-ami/{}/amazon-linux-2023/arm64/standard"
    names = [
        eks.format("1.35") + "/recommended/image_id",
        "/aws/service/bottlerocket/aws-k8s-1.35-nvidia/x86_64/latest/image_id",
        eks.format("1.20") + "/recommended/image_id",
    ]
    found = aws.client("ssm").get_parameters(Names=names)
    assert [p["Value"][:4] for p in found["Parameters"]] == ["ami-", "ami-"]
    assert found["InvalidParameters"] == names[2:]


def test_a_large_template_goes_through_s3(aws):
    s3, body = aws.client("s3"), template(A=queue()) + " " * 60_000
    s3.create_bucket(Bucket="templates")
    s3.head_bucket(Bucket="templates")
    where = {"Bucket": "templates", "Key": "a b/t.json"}
    with refused("404"):
        s3.head_object(**where)
    s3.put_object(Body=body, **where)
    assert s3.head_object(**where)["ContentLength"] == len(body)
    assert s3.get_object(**where)["Body"].read().decode() == body
    listed = s3.list_objects_v2(Bucket="templates", Prefix="a b/")["Contents"]
    assert [item["Key"] for item in listed] == [where["Key"]]
    url = f"{aws.endpoint}/templates/a%20b/t.json"
    aws.cfn.create_stack(StackName="s", TemplateURL=url)
    aws.settle("s", "CREATE_COMPLETE")
    with refused("BucketNotEmpty"):
        s3.delete_bucket(Bucket="templates")
    s3.delete_object(**where)
    s3.delete_bucket(Bucket="templates")


def test_call_faults_and_the_log(aws):
    aws.fault("call", action="ListStacks", effect="throttle", skip=1, times=1)
    aws.cfn.list_stacks()
    with refused("Throttling"):
        aws.cfn.list_stacks()
    aws.cfn.list_stacks()
    aws.fault("call", service="eks", effect="accessDenied")
    with refused("AccessDeniedException"):
        aws.client("eks").list_clusters()

    aws.control("DELETE", "calls")
    aws.fault("call", action="Create*", effect="lostReply", times=1)
    with pytest.raises(ConnectionClosedError):
        aws.create("s", template(A=queue()))
    (call,) = aws.control("GET", "calls")
    assert (call["action"], call["write"], call["target"]) == ("CreateStack", True, "s")
    aws.settle("s", "CREATE_COMPLETE")


@pytest.mark.parametrize("kind", ["kubernetes", "hold", "gremlins"])
def test_a_misspelt_fault_is_refused(aws, kind):
    with pytest.raises(urllib.error.HTTPError, match="400"):
        aws.fault(kind, stak="s")


def test_each_action_has_a_rate_limit_of_its_own(aws):
    aws.fault("rate", service="cloudformation", perSecond=1, burst=2)
    aws.cfn.list_stacks()
    aws.cfn.list_stacks()
    with refused("Throttling"):
        for _ in range(100):
            aws.cfn.list_stacks()
    aws.cfn.list_exports()
