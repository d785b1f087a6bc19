# A trial on one machine, with each part in a container of its own and mutual TLS between
# them. docs/operations/kubernetes.md has the commands to start it.
name: shingle

x-confined: &confined
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-shingle: &shingle
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}

x-store: &store
  SHINGLE_ETCD: https://etcd:2379
  SHINGLE_ETCD_CA: /var/lib/shingle/pki/shard/ca.crt
  SHINGLE_ETCD_CERT: /var/lib/shingle/pki/shard/tls.crt
  SHINGLE_ETCD_KEY: /var/lib/shingle/pki/shard/tls.key
  SHINGLE_KEY_FILE: /var/lib/shingle/key/key

services:
  # Each `up` renews the certificates, which last a year.
  pki:
    <<: *shingle
    command: [pki, --out=/var/lib/shingle/pki, --api-name=shard, --api-name=etcd]
    volumes:
      - ca:/var/lib/shingle/pki/ca
      - shard-tls:/var/lib/shingle/pki/shard
      - router-tls:/var/lib/shingle/pki/router
      - envoy-tls:/var/lib/shingle/pki/envoy

  etcd:
    <<: *shingle
    command:
      - trial-etcd
      - --data=/var/lib/shingle/data/etcd
      - --listen-addr=0.0.0.0:2379
      - --tls-dir=/var/lib/shingle/pki/shard
    volumes:
      - etcd:/var/lib/shingle/data
      - shard-tls:/var/lib/shingle/pki/shard:ro
    depends_on:
      pki: {condition: service_completed_successfully}
    restart: unless-stopped

  # Only `run` starts this, so that `up` never takes an emptied etcd for a new deployment.
  init:
    <<: *shingle
    profiles: [init]
    command: [store, init]
    environment: *store
    volumes:
      - key:/var/lib/shingle/key
      - shard-tls:/var/lib/shingle/pki/shard:ro
    depends_on: [etcd]

  shard:
    <<: *shingle
    command:
      - shard
      - --id=shard
      - --issuer=local
      - --data=/var/lib/shingle/data/shard
      - --tls-dir=/var/lib/shingle/pki/shard
      - --api-addr=0.0.0.0:7700
      - --xds-addr=0.0.0.0:7701
      - --link-addr=0.0.0.0:7702
      - --advertise-addr=shard:7702
    environment:
      <<: *store
      SHINGLE_API: https://shard:7700
      SHINGLE_API_CA: /var/lib/shingle/pki/shard/ca.crt
      TMPDIR: /var/lib/shingle/data # where `store restore -` keeps its input
      # Private ranges that origins may be in, such as that of Docker's networks.
      SHINGLE_ALLOW_ORIGINS: ${SHINGLE_ALLOW_ORIGINS:-}
    volumes:
      - shard:/var/lib/shingle/data
      - key:/var/lib/shingle/key:ro
      - shard-tls:/var/lib/shingle/pki/shard:ro
    ports: ["127.0.0.1:7700:7700"]
    depends_on: [etcd]
    stop_grace_period: 30s
    restart: unless-stopped

  bootstrap:
    <<: *shingle
    command:
      - envoy
      - bootstrap
      - --out=/var/lib/shingle/envoy/envoy.json
      - --copy-shingle=/var/lib/shingle/envoy/shingle
      - --sds-dir=/var/lib/shingle/envoy
      - --tls-dir=/var/lib/shingle/pki/envoy
      - --xds-addr=shard:7701
      - --https-addr=0.0.0.0:8443
      - --http-addr=0.0.0.0:8080
      - --health-addr=127.0.0.1:9902
      - --admin-addr=127.0.0.1:9901
    volumes:
      - bootstrap:/var/lib/shingle/envoy

  envoy:
    <<: *confined
    image: envoyproxy/envoy:distroless-v1.40.2
    entrypoint: [/usr/local/bin/envoy]
    command:
      - --config-path
      - /var/lib/shingle/envoy/envoy.json
      - --disable-hot-restart
      - --log-level
      - warn
      - --component-log-level
      - config:error,http:critical
    volumes:
      - bootstrap:/var/lib/shingle/envoy:ro
      - envoy-tls:/var/lib/shingle/pki/envoy:ro
    ports: ["127.0.0.1:8443:8443", "127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, /var/lib/shingle/envoy/shingle, envoy, ready, --health-addr=127.0.0.1:9902, --admin-addr=127.0.0.1:9901]
      interval: 5s
      start_period: 1m
    pre_stop:
      - command: [/var/lib/shingle/envoy/shingle, envoy, drain, --admin-addr=127.0.0.1:9901, --delay=0s, --timeout=20s]
    depends_on:
      pki: {condition: service_completed_successfully}
      bootstrap: {condition: service_completed_successfully}
      shard: {condition: service_started}
    restart: unless-stopped

volumes:
  ca:
  shard-tls:
  router-tls:
  envoy-tls:
  key:
  etcd:
  shard:
  bootstrap:
