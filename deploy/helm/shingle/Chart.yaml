apiVersion: v2
name: shingle
description: Serves your customers' own domains on stock Envoy
type: application
version: 0.2.0
# For sidecar containers, and hooks that sleep.
kubeVersion: ">=1.30.0-0"
keywords: [envoy, xds, custom-domains, acme]
