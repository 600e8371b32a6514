apiVersion: v2
name: fdotap
description: Records every node, and publishes optimizer profiles for each service
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
