# Production behind a TCP load balancer that sends the PROXY protocol. The annotations are
# those of the AWS Load Balancer Controller. Replace the example names and ranges.
#
# Label the namespace elbv2.k8s.aws/pod-readiness-gate-inject=enabled. Otherwise a rollout can
# remove every old Envoy before the balancer has begun to use a new one.
etcd:
  endpoints:
    - https://etcd-0.platform.example:2379
    - https://etcd-1.platform.example:2379
    - https://etcd-2.platform.example:2379
  caSecret: etcd-client
  clientSecret: etcd-client

issuer: acme
acme:
  directory: https://acme-v02.api.letsencrypt.org/directory
  agreeTerms: false  # read the CA's terms of service, and then set this
  email: ops@platform.example

edge:
  cnameTarget: edge.platform.example
  reservedNames: [platform.example]

setup:
  url: https://connect.platform.example
  name: Platform
  logo: https://platform.example/logo.svg
  color: "#0a66c2"

challenge:
  zone: acme.platform.example
  nameServers: [ns1.platform.example, ns2.platform.example]
  service:
    spec: {loadBalancerClass: service.k8s.aws/nlb}
    annotations:
      service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
      service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
      service.beta.kubernetes.io/aws-load-balancer-enable-tcp-udp-listener: "true"

router:
  mode: sidecar

envoy:
  replicas: 3
  autoscaling: {enabled: true}
  proxyProtocol: true
  # This balancer can send new connections for a minute or more after a target has left.
  drain: {delaySeconds: 120}
  service:
    spec: {loadBalancerClass: service.k8s.aws/nlb}
    annotations:
      service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
      service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
      service.beta.kubernetes.io/aws-load-balancer-proxy-protocol: "*"
      service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol: HTTP
      service.beta.kubernetes.io/aws-load-balancer-healthcheck-port: "9902"
      service.beta.kubernetes.io/aws-load-balancer-healthcheck-path: /ready
      service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval: "5"
      service.beta.kubernetes.io/aws-load-balancer-healthcheck-timeout: "3"
      service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold: "2"
      # A draining Envoy fails /ready, at which the balancer would reset its connections. Make the
      # interval at least the drain's delay and timeout together.
      service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: target_health_state.unhealthy.connection_termination.enabled=false,target_health_state.unhealthy.draining_interval_seconds=200

telemetry:
  env:
    OTEL_EXPORTER_OTLP_ENDPOINT: http://otel-collector.monitoring:4318
  podMonitor: {enabled: true}

networkPolicy:
  apiFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: platform}
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # The balancer's subnets, and no pod's: a PROXY header is believed from all who can connect.
  visitorsFrom:
    - ipBlock: {cidr: 10.0.0.0/22}
  healthFrom:
    - ipBlock: {cidr: 10.0.0.0/22}
