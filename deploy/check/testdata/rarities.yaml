# The values that no example sets.
imagePullSecrets: [{name: pull}]
clusterDomain: k8s.internal
etcd: {user: shingle, passwordSecret: etcd-password, prefix: /other}
tls:
  certManager:
    issuerRef: {name: internal, kind: ClusterIssuer}
    apiNames: [shingle.platform.example]
console: {url: "https://shingle.platform.example"}
oidc:
  issuer: https://login.platform.example
  clientID: shingle
  clientSecret: oidc
  roles: {sre: operator, Help Desk: viewer}
allowOrigins: [10.96.0.0/12, "fd00::/8"]
shard:
  failureDomain: zone
  handoverSeconds: 600
  storage: {size: 20Gi, className: fast}
  service: {type: NodePort}
  extraArgs: [--tenant-quota=domains=500]
  extraEnv: [{name: GOMEMLIMIT, value: 400MiB}]
  pod:
    labels: {team: edge}
    annotations: {example.com/note: "yes"}
    nodeSelector: {pool: control}
    tolerations: [{key: control, operator: Exists}]
    topologySpreadConstraints: []
envoy:
  ipv6: true
  accessLog: false
  require: [www.platform.example, app.platform.example]
  trustedProxies: [192.0.2.0/24]
  promote: 20
  http3: true
  fallback: www.platform.example
  region: eu-west
  countryDatabase: {volume: {persistentVolumeClaim: {claimName: geoip}}}
  bootstrapArgs: [--tables=2048]
  extraArgs: [--log-format, "%v"]
  service:
    spec: {externalTrafficPolicy: Local}
  resources:
    limits: {memory: 2Gi}
usage: {databaseSecret: figures}
telemetry:
  pprof: true
  podMonitor: {enabled: true, labels: {release: prometheus}}
networkPolicy: {enabled: false}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
