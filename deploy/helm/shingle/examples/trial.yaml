# A trial on a small cluster such as kind: its own etcd and CA, and no cert-manager or load
# balancer. docs/operations/kubernetes.md has the commands that make its Secrets.
etcd:
  trial: {enabled: true}
tls:
  certManager: {enabled: false}
  secrets: {shard: shingle-shard-tls, envoy: shingle-envoy-tls}
issuer: local

shard:
  replicas: 2
  autoscaling: {enabled: false}
  minReadySeconds: 0
  storage: {size: 1Gi}
  resources:
    requests: {cpu: 100m, memory: 128Mi}

envoy:
  workers: 1
  budget: 64Mi
  drain: {delaySeconds: 2, timeoutSeconds: 20}
  service: {type: ClusterIP}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
