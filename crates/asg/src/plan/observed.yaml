# What the planner tests start from: the group `web`, which keelctl made, and what lies around it.
live:
  name: web
  arn: arn:aws:autoscaling:us-west-2:123456789012:autoScalingGroup:1:autoScalingGroupName/web
  desired_capacity: 2
  settings:
    minSize: 2
    maxSize: 4
    subnets: [subnet-0a, subnet-0b]
    launchTemplate: {id: lt-01, name: workers, version: "1"}
    healthCheck: {types: [], gracePeriod: 300}
    tags:
      keelctl/format: {value: "1", propagates: false}
  instances:
    - id: i-01
      state: InService
      is_healthy: true
      instance_type: m5.large
      launch_template: {id: lt-01, name: workers, version: "1"}
    - id: i-02
      state: InService
      is_healthy: true
      instance_type: m5.large
      launch_template: {id: lt-01, name: workers, version: "1"}
template:
  template: {id: lt-01, name: workers, version: "1"}
  instance_type: m5.large
  has_requirements: false
  is_spot: false
vpcs: {subnet-0a: vpc-01, subnet-0b: vpc-01, subnet-0far: vpc-02}
balancers:
  classic:
    - {name: lb0, vpc_id: vpc-01, tags: {Name: twin}}
    - {name: lb1, vpc_id: vpc-01, tags: {Name: twin}}
    - {name: lb2, vpc_id: vpc-01, tags: {Name: lb2.example.com}}
  target_groups: {}
