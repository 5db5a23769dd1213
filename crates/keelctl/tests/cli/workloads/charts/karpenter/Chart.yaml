apiVersion: v2
name: karpenter
version: 1.8.1
