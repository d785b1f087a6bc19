# docs/operations/kubernetes.md explains these, and examples/ has sets of them to start from.

# The image of deploy/Dockerfile, which you build and push. Both are required.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
clusterDomain: cluster.local

store:
  # A Secret of yours, whose entry "key" is the key-encryption key. The chart only reads it.
  keySecret: shingle-key
  # The one revision of the release that creates the store, if etcd has none. 0 is none.
  initRevision: 1

etcd:
  endpoints: []  # such as https://etcd-0.etcd.example.net:2379
  prefix: /shingle
  caSecret: ""  # with ca.crt, unless a public CA signs etcd's certificates
  clientSecret: ""  # with tls.crt and tls.key, if etcd wants a client certificate
  user: ""
  passwordSecret: ""  # with password
  # One member, in place of your own etcd. The store is lost with its volume.
  trial:
    enabled: false
    quota: 1Gi
    storage: {size: 4Gi, className: ""}
    resources:
      requests: {cpu: 100m, memory: 256Mi}

# Mutual TLS between shards, routers and Envoys.
tls:
  certManager:
    enabled: true
    # A CA that signs nothing else and fills in ca.crt. Without one, the chart makes its own.
    issuerRef: {}
    duration: 2160h
    # Further DNS names at which clients reach the admin API.
    apiNames: []
  # Without cert-manager: Secrets with ca.crt, tls.crt and tls.key, as from `shingle pki`.
  secrets: {shard: "", router: "", envoy: ""}

# Who issues certificates that are not uploaded: none, local or acme.
issuer: none
acme:
  directory: ""
  agreeTerms: false
  email: ""
  profile: ""
  limits: ""  # as for --acme-limits
  caSecret: ""  # with ca.crt, unless a public CA signs the directory's own certificate
  eab: {keyID: "", secret: ""}  # with key
  preferredChain: ""  # shortest, or the common name of a root
  # Up to 7 more CAs, in order, for the names that those before stop. Each has a directory,
  # and may have email, profile, limits, caSecret, eab and preferredChain. agreeTerms is for all.
  fallbacks: []

# What customers' domains point at. Either of the first two turns on checks of their DNS.
edge:
  cnameTarget: ""
  ips: []
  reservedNames: []

# The zone for DNS-01, which the shards serve on port 53, UDP and TCP, of a Service.
challenge:
  zone: ""
  nameServers: []
  service: {type: LoadBalancer, annotations: {}, spec: {}}
  # A second Service for TCP, where one cannot have both. Give them one address in service.spec.
  servicePerProtocol: false

# Customers' set-up pages, which the shards serve in plain HTTP on port 80 of a Service.
setup:
  url: ""  # the public HTTPS URL that leads there; it turns them on
  name: ""
  logo: ""
  color: ""

console:
  url: ""  # where browsers reach the admin API's port, such as https://shingle.example.net

# Lets staff sign in to the console by OpenID Connect. See docs/operations/sso.md.
oidc:
  issuer: ""
  clientID: ""
  clientSecret: ""  # a Secret with the entry "secret", unless the client is public
  groupsClaim: groups
  roles: {}  # such as {sre: operator, support: viewer}
  session: 8h

# Ranges that origins may be in though they are not public, such as the cluster's Services.
allowOrigins: []

shard:
  replicas: 3  # with autoscaling, the fewest
  autoscaling: {enabled: true, maxReplicas: 12, cpuPercent: 70}
  # What a shard may fail together with: zone, node, or auto, which is zone from Kubernetes
  # 1.35, where pods are told theirs, and node before.
  failureDomain: auto
  handoverSeconds: 60
  dropAfterSeconds: 300
  # How long a new shard or pooled router must stay ready before a rollout goes on.
  minReadySeconds: 10
  storage: {size: 10Gi, className: ""}
  # For the admin API.
  service: {type: ClusterIP, annotations: {}, spec: {}}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  extraArgs: []  # such as --tenant-quota=domains=500
  extraEnv: []
  pod: {}  # see envoy.pod

router:
  # none: Envoys talk to the shards. deployment: to a pool of routers. sidecar: each to its own.
  mode: none
  replicas: 2  # of a deployment
  cacheRecords: 100000
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  extraArgs: []
  extraEnv: []
  pod: {}  # of a deployment

envoy:
  image:
    repository: envoyproxy/envoy
    tag: distroless-v1.40.2
    pullPolicy: IfNotPresent
  replicas: 2  # with autoscaling, the fewest
  autoscaling: {enabled: false, maxReplicas: 20, cpuPercent: 60}
  workers: 2
  budget: 512Mi  # for names, sites, certificates and origins; request about twice as much
  require: []  # hostnames that Envoy loads before it is ready
  promote: 0  # how many of the busiest names get TLS resumption; at most 100
  http3: false  # for those and the names under a shared wildcard; it adds UDP to the Service's port 443
  fallback: ""  # the hostname whose certificate is shown to a client that sends no SNI
  region: ""  # whose URLs Envoy prefers, where an origin has regions
  # A MaxMind database, for policies that name countries: a pod's volume, such as
  # {persistentVolumeClaim: {claimName: geoip}}, and the file in it.
  countryDatabase: {volume: {}, file: GeoLite2-Country.mmdb}
  proxyProtocol: false
  trustedProxies: []
  accessLog: true
  ipv6: false  # listen on IPv6 as well
  drain:
    delaySeconds: 30  # for the load balancer to stop sending visitors
    timeoutSeconds: 60  # for their requests to end
  service:
    type: LoadBalancer
    annotations: {}
    # Further fields of the Service, such as loadBalancerClass. Without proxyProtocol,
    # externalTrafficPolicy is Local unless it is given here.
    spec: {}
  resources:
    requests: {cpu: "1", memory: 1Gi}
  bootstrapArgs: []  # for `shingle envoy bootstrap`, such as --preload=5000
  extraArgs: []  # for Envoy
  # Any of labels, annotations, nodeSelector, tolerations, affinity, priorityClassName and
  # topologySpreadConstraints, which replace the chart's.
  pod: {}

# Traffic figures are off without a database.
usage:
  databaseSecret: ""  # a Secret whose key "url" is a PostgreSQL URL

telemetry:
  logLevel: info
  logFormat: json
  env: {}  # OTEL_ variables for shards and routers; give secret ones in extraEnv
  pprof: false  # on each pod's loopback, port 6060, for kubectl port-forward
  podMonitor: {enabled: false, interval: 30s, labels: {}}

# Each list has peers as a NetworkPolicy gives them. An empty one admits nobody, but for
# visitorsFrom, which then admits all.
networkPolicy:
  enabled: true
  apiFrom:
    - podSelector: {}
  metricsFrom:
    - namespaceSelector: {}
  visitorsFrom: []
  # To the set-up pages, for an ingress. The chart's own Envoys need no entry.
  setupFrom: []
  # To Envoy's health port, for a load balancer's checks. The kubelet needs no entry.
  healthFrom: []

# Set the three ids to null where the platform chooses them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
