apiVersion: v2
name: sandboxd
description: Runs untrusted code for AI agents in sandbox pods, and keeps the credentials out of them.
type: application
# `tools/dev package` sets this, and appVersion, to the daemon's version.
version: 0.0.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
