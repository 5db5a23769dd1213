"""Auto Scaling, as boto3 reads it: what it refuses, and how instances come and go."""

import functools

import pytest
from support import att, ref, refused, resource, template, until

IMAGE = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
LAUNCH = {"LaunchTemplateName": "workers", "Version": "1"}


def base(aws, **more):
    image = aws.client("ssm").get_parameter(Name=IMAGE)["Parameter"]["Value"]
    data = {"ImageId": image, "InstanceType": "m5.large"}
    return template(
        Vpc=resource("EC2::VPC", CidrBlock="10.0.0.0/16"),
        Subnet=resource("EC2::Subnet", VpcId=ref("Vpc"), CidrBlock="10.0.0.0/24"),
        Launch=resource(
            "EC2::LaunchTemplate", LaunchTemplateName="workers", LaunchTemplateData=data
        ),
        **more,
    )


class Group:
    """The client's calls, each about the group `web`."""

    def __init__(self, aws):
        self.client = aws.client("autoscaling")

    def __getattr__(self, call):
        return functools.partial(getattr(self.client, call), AutoScalingGroupName="web")

    def read(self):
        return self.client.describe_auto_scaling_groups()["AutoScalingGroups"][0]

    def until_states(self, *wanted):
        def probe():
            instances = self.read()["Instances"]
            states = sorted(it["LifecycleState"] for it in instances)
            return states == list(wanted) and [it["InstanceId"] for it in instances]

        return until(probe)


@pytest.fixture
def web(aws):
    aws.create("base", base(aws))
    group = Group(aws)
    subnet = aws.resources("EC2::Subnet")[0]["id"]
    group.create_auto_scaling_group(
        MinSize=2, MaxSize=3, VPCZoneIdentifier=subnet, LaunchTemplate=LAUNCH
    )
    return group


def test_what_aws_refuses(web):
    mixed = {"LaunchTemplate": {"LaunchTemplateSpecification": LAUNCH}}
    pools = {"SpotAllocationStrategy": "capacity-optimized", "SpotInstancePools": 2}
    for wrong in [
        {"MinSize": 4},
        {"DesiredCapacity": 1},
        {"MaxInstanceLifetime": 60},
        {"LaunchTemplate": {**LAUNCH, "Version": "9"}},
        {"LaunchTemplate": LAUNCH, "MixedInstancesPolicy": mixed},
        {"MixedInstancesPolicy": {**mixed, "InstancesDistribution": pools}},
    ]:
        with refused("ValidationError"):
            web.update_auto_scaling_group(**wrong)
    with refused("AlreadyExists"):
        web.create_auto_scaling_group(MinSize=0, MaxSize=1, LaunchTemplate=LAUNCH)
    with refused("ValidationError", "limit of 10"):
        web.attach_load_balancers(LoadBalancerNames=list("abcdefghijk"))
    with refused("ValidationError", "limit of 50"):
        web.set_instance_protection(InstanceIds=["i"] * 51, ProtectedFromScaleIn=True)
    with refused("ResourceInUse"):
        web.delete_auto_scaling_group()


def test_detached_instances_are_replaced_and_live_on_until_terminated(aws, web):
    ec2 = aws.client("ec2")
    first, _ = web.until_states("InService", "InService")
    with refused("ValidationError", "min size"):
        web.detach_instances(InstanceIds=[first], ShouldDecrementDesiredCapacity=True)
    web.detach_instances(InstanceIds=[first], ShouldDecrementDesiredCapacity=False)
    assert first not in web.until_states("InService", "InService")

    def state():
        found = ec2.describe_instances(InstanceIds=[first])["Reservations"]
        return found[0]["Instances"][0]["State"]["Name"]

    assert state() == "running"
    ec2.terminate_instances(InstanceIds=[first])
    until(lambda: state() == "terminated")


def test_a_hook_holds_an_instance_and_a_failed_launch_is_on_record(aws, web):
    first, _ = web.until_states("InService", "InService")
    web.put_lifecycle_hook(
        LifecycleHookName="bye",
        LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
        HeartbeatTimeout=7200,
    )
    aws.fault("launch", nodegroup="web", reason="No capacity.")
    web.client.terminate_instance_in_auto_scaling_group(
        InstanceId=first, ShouldDecrementDesiredCapacity=False
    )
    web.until_states("InService", "Terminating:Wait")
    latest = web.describe_scaling_activities()["Activities"][0]
    assert (latest["StatusCode"], latest["StatusMessage"][:12]) == (
        "Failed",
        "No capacity.",
    )
    aws.heal()
    web.complete_lifecycle_action(
        LifecycleHookName="bye", InstanceId=first, LifecycleActionResult="CONTINUE"
    )
    web.until_states("InService", "InService")


def test_a_stack_sends_only_what_differs(aws):
    def stack(most, **more):
        version = att("Launch.LatestVersionNumber")
        group = resource(
            "AutoScaling::AutoScalingGroup",
            AutoScalingGroupName="web",
            MinSize="1",
            DesiredCapacity="1",
            MaxSize=most,
            VPCZoneIdentifier=[ref("Subnet")],
            LaunchTemplate={"LaunchTemplateId": ref("Launch"), "Version": version},
        )
        return base(aws, Group=group, **more)

    web = Group(aws)
    on_group = {"AutoScalingGroupName": ref("Group")}
    pool = resource("AutoScaling::WarmPool", MinSize=1, **on_group)
    hook = resource(
        "AutoScaling::LifecycleHook",
        LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
        **on_group,
    )
    aws.create("all", stack("2", Pool=pool, Hook=hook))
    assert len(web.describe_lifecycle_hooks()["LifecycleHooks"]) == 1
    assert web.describe_warm_pool()["WarmPoolConfiguration"]["PoolState"] == "Stopped"
    web.set_desired_capacity(DesiredCapacity=2)
    aws.update("all", stack("5"))
    assert (web.read()["DesiredCapacity"], web.read()["MaxSize"]) == (2, 5)
    assert "WarmPoolConfiguration" not in web.read()
    aws.delete("all")
    assert aws.resources() == []


def test_policies_and_schedules_are_listed(web):
    arn = web.put_scaling_policy(
        PolicyName="up", AdjustmentType="ChangeInCapacity", ScalingAdjustment=1
    )["PolicyARN"]
    [policy] = web.describe_policies()["ScalingPolicies"]
    assert (policy["PolicyName"], policy["PolicyARN"]) == ("up", arn)
    night = {"ScheduledActionName": "night", "Recurrence": "0 22 * * *"}
    with refused("ValidationError"):
        web.put_scheduled_update_group_action(**night)
    web.put_scheduled_update_group_action(**night, MinSize=0)
    [action] = web.describe_scheduled_actions()["ScheduledUpdateGroupActions"]
    assert action["ScheduledActionName"] == "night"
