  version: "1.35"
vpc:
  id: ((Vpc))
  subnets:
    private: {us-west-2a: {id: ((PrivateA))}, us-west-2b: {id: ((PrivateB))}}
    public: {us-west-2a: {id: ((PublicA))}}
  clusterEndpoints: {publicAccess: true, privateAccess: true}
  securityGroup: ((One))
  sharedNodeSecurityGroup: ((Two))
  manageSharedNodeSecurityGroupRules: false
  controlPlaneSubnetIDs: [((PublicA)), ((PrivateB))]
privateCluster: {enabled: true, additionalEndpointServices: [logs]}
iam: {serviceRoleARN: ((Role))}
accessConfig: {authenticationMode: API}
addons: [{name: vpc-cni}]
addonsConfig: {disableDefaultAddons: true}
managedNodeGroups:
  - name: web
    instanceType: m5.large
    minSize: 1
    maxSize: 1
    privateNetworking: true
    securityGroups: {attachIDs: [((Two))]}
