"""A whole cluster made from stacks, as EKS, EC2 and Kubernetes see it."""

import base64
import http.client
import json
import ssl

import pytest
from support import att, ref, refused, resource, template, until

PRIVATE = {"Fn::Split": [",", {"Fn::ImportValue": "private"}]}
LOGGING = {"ClusterLogging": {"EnabledTypes": [{"Type": "api"}]}}


def role(service, policy):
    statement = {
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"Service": f"{service}.amazonaws.com"},
    }
    return resource(
        "IAM::Role",
        AssumeRolePolicyDocument={"Statement": [statement]},
        ManagedPolicyArns=[f"arn:aws:iam::aws:policy/{policy}"],
    )


def cluster_template(nat=True, **control_plane):
    def ec2(kind, **properties):
        return resource(f"EC2::{kind}", **properties)

    def subnet(number, zone):
        return ec2(
            "Subnet",
            VpcId=ref("Vpc"),
            CidrBlock=f"10.0.{number}.0/24",
            AvailabilityZone=f"us-west-2{zone}",
        )

    def link(name, table):
        return ec2(
            "SubnetRouteTableAssociation", SubnetId=ref(name), RouteTableId=ref(table)
        )

    def route(table, **target):
        everywhere = {"RouteTableId": ref(table), "DestinationCidrBlock": "0.0.0.0/0"}
        return {**ec2("Route", **everywhere, **target), "DependsOn": "Attachment"}

    control_plane = {
        "Name": "c",
        "Version": "1.34",
        "RoleArn": att("Role.Arn"),
        "BootstrapSelfManagedAddons": False,
        "ResourcesVpcConfig": {"SubnetIds": [ref("A"), ref("D")]},
        **control_plane,
    }
    private = {"Value": {"Fn::Sub": "${A},${D}"}, "Export": {"Name": "private"}}
    way_out = {"NatRoute": route("Inner", NatGatewayId=ref("Nat"))} if nat else {}
    return template(
        {"Private": private},
        Vpc=ec2("VPC", CidrBlock="10.0.0.0/16"),
        Gateway=ec2("InternetGateway"),
        Attachment=ec2(
            "VPCGatewayAttachment", VpcId=ref("Vpc"), InternetGatewayId=ref("Gateway")
        ),
        Public=subnet(0, "a"),
        A=subnet(1, "a"),
        D=subnet(2, "d"),
        Outer=ec2("RouteTable", VpcId=ref("Vpc")),
        Inner=ec2("RouteTable", VpcId=ref("Vpc")),
        LinkPublic=link("Public", "Outer"),
        LinkA=link("A", "Inner"),
        LinkD=link("D", "Inner"),
        PublicRoute=route("Outer", GatewayId=ref("Gateway")),
        Ip=ec2("EIP", Domain="vpc"),
        Nat=ec2(
            "NatGateway", SubnetId=ref("Public"), AllocationId=att("Ip.AllocationId")
        ),
        Shared=ec2("SecurityGroup", VpcId=ref("Vpc"), GroupDescription="shared"),
        Rule=ec2(
            "SecurityGroupIngress",
            GroupId=ref("Shared"),
            IpProtocol="-1",
            SourceSecurityGroupId=att("ControlPlane.ClusterSecurityGroupId"),
        ),
        Role=role("eks", "AmazonEKSClusterPolicy"),
        ControlPlane=resource("EKS::Cluster", **control_plane),
        **way_out,
    )


def group_template(disk=80, pinned=False, **group):
    volume = {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": disk}}
    version = {"Version": att("Template.LatestVersionNumber")} if pinned else {}
    group = {
        "ClusterName": "c",
        "NodegroupName": "web",
        "NodeRole": att("Role.Arn"),
        "Subnets": PRIVATE,
        "InstanceTypes": ["m5.large"],
        "ScalingConfig": {"MinSize": 1, "DesiredSize": 2, "MaxSize": 4},
        "LaunchTemplate": {"Id": ref("Template"), **version},
        **group,
    }
    return template(
        Role=role("ec2", "AmazonEKSWorkerNodePolicy"),
        Template=resource(
            "EC2::LaunchTemplate", LaunchTemplateData={"BlockDeviceMappings": [volume]}
        ),
        Group=resource("EKS::Nodegroup", **group),
    )


@pytest.fixture
def eks(aws):
    aws.create("cluster", cluster_template())
    client = aws.client("eks")
    client.create_addon(clusterName="c", addonName="vpc-cni")
    return client


def group(eks):
    return eks.describe_nodegroup(clusterName="c", nodegroupName="web")["nodegroup"]


def finish(eks, reply, **target):
    def status():
        found = eks.describe_update(name="c", updateId=reply["update"]["id"], **target)
        return found["update"]["status"]

    until(lambda: status() != "InProgress")
    assert status() == "Successful"


def token(aws, cluster):
    def bind(request, **_):
        request.headers["x-k8s-aws-id"] = cluster

    sts = aws.session.client("sts", endpoint_url=aws.endpoint)
    sts.meta.events.register("before-sign.sts.GetCallerIdentity", bind)
    url = sts.generate_presigned_url("get_caller_identity", {}, 60, "GET")
    return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")


def kubernetes(aws, path, signed_for="c"):
    cluster = aws.client("eks").describe_cluster(name="c")["cluster"]
    authority = base64.b64decode(cluster["certificateAuthority"]["data"]).decode()
    connection = http.client.HTTPSConnection(
        cluster["endpoint"].removeprefix("https://"),
        context=ssl.create_default_context(cadata=authority),
    )
    bearer = {"Authorization": f"Bearer {token(aws, signed_for)}"}
    try:
        connection.request("GET", path, headers=bearer)
        return json.load(connection.getresponse())
    finally:
        connection.close()


def readiness(aws):
    path = "/api/v1/nodes?labelSelector=eks.amazonaws.com%2Fnodegroup%3Dweb"
    nodes = kubernetes(aws, path)["items"]
    return [node["status"]["conditions"][0]["status"] for node in nodes]


def test_a_cluster_from_creation_to_nothing(aws, eks):
    def coredns():
        return eks.describe_addon(clusterName="c", addonName="coredns")["addon"][
            "status"
        ]

    eks.create_addon(clusterName="c", addonName="coredns")
    until(lambda: coredns() == "DEGRADED")
    aws.create("nodes", group_template())
    assert (coredns(), readiness(aws)) == ("ACTIVE", ["True", "True"])

    ec2 = aws.client("ec2")
    owned = [{"Name": "tag:eks:nodegroup-name", "Values": ["web"]}]
    found = ec2.describe_instances(Filters=owned)["Reservations"]
    zones = {r["Instances"][0]["Placement"]["AvailabilityZone"] for r in found}
    assert zones == {"us-west-2a", "us-west-2d"}
    assert len(ec2.describe_route_tables()["RouteTables"]) == 3
    assert len(ec2.describe_security_groups()["SecurityGroups"]) == 3
    assert ec2.describe_nat_gateways()["NatGateways"][0]["State"] == "available"
    (version,) = ec2.describe_launch_template_versions(
        LaunchTemplateId=group(eks)["launchTemplate"]["id"]
    )["LaunchTemplateVersions"]
    (volume,) = version["LaunchTemplateData"]["BlockDeviceMappings"]
    assert volume["Ebs"]["VolumeSize"] == 80

    with refused("ResourceInUseException", "nodegroups attached"):
        eks.delete_cluster(name="c")
    aws.delete("cluster", "CREATE_COMPLETE")
    aws.delete("nodes")
    aws.delete("cluster")
    assert aws.resources() == []


def test_the_kubernetes_endpoint(aws, eks):
    aws.fault("nodes", nodegroup="web")
    aws.create("nodes", group_template())
    assert readiness(aws) == ["False", "False"]
    assert kubernetes(aws, "/version")["minor"] == "34"
    assert kubernetes(aws, "/version", signed_for="another")["code"] == 401
    aws.fault("kubernetes")
    with pytest.raises(OSError):
        readiness(aws)
    aws.heal()
    assert readiness(aws) == ["True", "True"]
    private = {"endpointPublicAccess": False, "endpointPrivateAccess": True}
    finish(eks, eks.update_cluster_config(name="c", resourcesVpcConfig=private))
    with pytest.raises(OSError):
        readiness(aws)


@pytest.mark.parametrize(
    ("nat", "cni", "types", "reason"),
    [
        (False, True, ["m5.large"], "Instances failed to join"),
        (True, False, ["m5.large"], "Unhealthy nodes"),
        (True, True, ["c4.large"], "Availability Zone (us-west-2d)"),
        (True, True, ["m6g.large"], "not a valid instance type for requested amiType"),
    ],
)
def test_a_node_group_that_cannot_work(aws, nat, cni, types, reason):
    aws.create("cluster", cluster_template(nat, BootstrapSelfManagedAddons=cni))
    aws.create("nodes", group_template(InstanceTypes=types), "ROLLBACK_COMPLETE")
    assert reason in aws.failures("nodes")[0][1]
    assert aws.resources("Nodegroup") == aws.resources("Instance") == []


def test_only_a_new_template_version_rolls_the_nodes(aws, eks):
    def disks():
        instances = aws.properties("EC2::Instance")
        return [i["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"] for i in instances]

    aws.create("nodes", group_template(ReleaseVersion="1.34.4-20261015"))
    aws.update("nodes", group_template(100, ReleaseVersion="1.34.4-20261015"))
    assert disks() == [80, 80]
    mixed = group_template(100, pinned=True, Labels={"a": "b"})
    aws.update("nodes", mixed, "UPDATE_ROLLBACK_COMPLETE")
    assert "cannot be combined with other updates" in aws.failures("nodes")[0][1]
    aws.update("nodes", group_template(100, pinned=True))
    assert disks() == [100, 100]
    assert group(eks)["releaseVersion"] == "1.34.4-20261210"


def test_a_stale_template_undoes_only_what_it_changes(aws, eks):
    aws.create("nodes", group_template())
    scaled = eks.update_nodegroup_config(
        clusterName="c", nodegroupName="web", scalingConfig={"desiredSize": 4}
    )
    finish(eks, scaled, nodegroupName="web")
    taints = [{"Key": "k", "Effect": "NO_SCHEDULE"}]
    aws.update("nodes", group_template(Labels={"Team": "a"}, Taints=taints))
    assert group(eks)["labels"] == {"Team": "a"}
    aws.update("nodes", group_template(ScalingConfig={"MinSize": 1, "MaxSize": 6}))
    assert (group(eks)["labels"], group(eks)["taints"]) == ({}, [])
    assert len(aws.resources("EC2::Instance")) == 4
    too_high = group_template(ScalingConfig={"MinSize": 5, "MaxSize": 6})
    aws.update("nodes", too_high, "UPDATE_ROLLBACK_COMPLETE")
    aws.update("nodes", group_template())
    assert len(aws.resources("EC2::Instance")) == 2


def test_one_kind_of_cluster_update_in_a_stack_update(aws, eks):
    both = cluster_template(Logging=LOGGING, Version="1.35")
    aws.update("cluster", both, "UPDATE_ROLLBACK_COMPLETE")
    assert "Only one type of update can be allowed" in aws.failures("cluster")[0][1]
    tags = [{"Key": "k", "Value": "v"}]
    aws.update("cluster", cluster_template(Logging=LOGGING, Tags=tags))
    cluster = eks.describe_cluster(name="c")["cluster"]
    assert cluster["logging"]["clusterLogging"][0] == {
        "types": ["api"],
        "enabled": True,
    }
    assert cluster["tags"]["k"] == "v"


def test_upgrades(aws, eks):
    aws.create("nodes", group_template())
    with refused("InvalidParameterException", "minor version update"):
        eks.update_cluster_version(name="c", version="1.36")
    with refused("InvalidParameterException", "extended support"):
        eks.update_cluster_config(name="c", upgradePolicy={"supportType": "STANDARD"})
    with refused("InvalidParameterException", "already at the desired"):
        eks.update_cluster_config(name="c", upgradePolicy={"supportType": "EXTENDED"})
    request = {"name": "c", "version": "1.35", "clientRequestToken": "t"}
    upgrade = eks.update_cluster_version(**request)
    assert eks.update_cluster_version(**request)["update"] == upgrade["update"]
    finish(eks, upgrade)
    with refused("InvalidParameterException", "must be updated to match"):
        eks.update_cluster_version(name="c", version="1.36")
    rolled = eks.update_nodegroup_version(clusterName="c", nodegroupName="web")
    finish(eks, rolled, nodegroupName="web")
    assert group(eks)["version"] == "1.35"


def test_one_update_at_a_time(eks):
    def started(number):
        cidrs = {"publicAccessCidrs": [f"198.51.100.{number}/32"]}
        try:
            return eks.update_cluster_config(name="c", resourcesVpcConfig=cidrs)
        except eks.exceptions.ResourceInUseException:
            return None

    # On a stalled machine one update may end before the next call, but not each time.
    assert not all(started(number) for number in range(50))


def test_versions_and_tags(eks):
    listed = eks.describe_cluster_versions()["clusterVersions"]
    standard = [v for v in listed if v["versionStatus"] == "STANDARD_SUPPORT"]
    assert [v["clusterVersion"] for v in standard] == ["1.36", "1.35"]
    (proxy,) = eks.describe_addon_versions(
        addonName="kube-proxy", kubernetesVersion="1.34"
    )["addons"]
    assert {v["addonVersion"][:5] for v in proxy["addonVersions"]} == {"v1.33", "v1.34"}
    with refused("InvalidParameterException", "not supported"):
        eks.create_addon(
            clusterName="c", addonName="kube-proxy", addonVersion="v1.36.0-eksbuild.2"
        )
    arn = eks.describe_addon(clusterName="c", addonName="vpc-cni")["addon"]["addonArn"]
    eks.tag_resource(resourceArn=arn, tags={"a": "1", "b": "2", "c": "3"})
    eks.untag_resource(resourceArn=arn, tagKeys=["a", "b"])
    assert eks.list_tags_for_resource(resourceArn=arn)["tags"] == {"c": "3"}
