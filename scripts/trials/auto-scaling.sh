# The trial of an AutoScalingGroup: one tiny instance, in a network with no way out.
#
# shellcheck shell=bash disable=SC2154 # scripts/try-on-aws sets the variables.

auto_scaling_trials() {
  trial "an Auto Scaling group, and its instance refresh" try_auto_scaling
}

# describe_group SUBNET
describe_group() {
  cat <<YAML
apiVersion: keelctl/v1alpha1
kind: AutoScalingGroup
metadata: {name: $name}
spec:
  region: $region
  minSize: 1
  maxSize: 2
  subnets: [$1]
  launchTemplate: {name: $name}
  instanceRefresh: {}
YAML
}

try_auto_scaling() {
  delete_at_the_end base
  cat >base.cfn <<YAML
Parameters:
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.0.0.0/24}}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.0.0.0/24, AvailabilityZone: !Select [0, !GetAZs ""]}
  Launch:
    Type: AWS::EC2::LaunchTemplate
    Properties: {LaunchTemplateName: $name, LaunchTemplateData: {ImageId: !Ref Image, InstanceType: t3.nano}}
Outputs:
  Value: {Value: !Ref Subnet}
YAML
  deploy 0 base
  run stack outputs "$name-base" Value
  describe_group "$(grep '^subnet-' said)" >group.yaml
  at_the_end "${keelctl[@]}" destroy --yes -f group.yaml
  converge group.yaml "asg/$name"
  edit base.cfn t3.nano t3.micro
  deploy 0 base
  converge group.yaml refresh
  run status --detailed-exitcode -f group.yaml
  # The cluster may need this VPC's place in the account's quota.
  run destroy --yes -f group.yaml
  run stack delete "$name-base" --yes --allow-destroy "stack/$name-base*"
}
