apiVersion: v2
name: keelctl-controller
description: Deploys CloudFormation stacks from Flux sources
type: application
version: 0.1.0
appVersion: "0.1.0"
