apiVersion: v2
name: levelset
description: A levelset job and its workers
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.26.0-0"
