{{/* A router's container, alone or beside Envoy. */}}
{{- define "shingle.routerContainer" -}}
{{- $router := .Values.router }}{{ $sidecar := eq $router.mode "sidecar" -}}
- name: router
  {{- include "shingle.container" .Values.image | nindent 2 }}
  command: [shingle, router]
  args:
    {{- include "shingle.serverArgs" . | nindent 4 }}
    - --xds-addr={{ $sidecar | ternary "127.0.0.1" "0.0.0.0" }}:7701
    - --shards={{ include "shingle.host" (list . "link") }}:7702
    - --cache-records={{ int $router.cacheRecords }}
    - --cache-file=/var/lib/shingle/cache.db
    - --cache-key-file=/run/shingle/cache.key
    {{- with $router.extraArgs }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  env: {{- include "shingle.serverEnv" (list . "router") | nindent 4 }}
  ports:
    - {name: router-health, containerPort: 7703}
    - {name: metrics, containerPort: 7704}
  {{- if $sidecar }}
  # It is stopped after Envoy. It has no readiness probe, as Envoy serves what it holds without it.
  restartPolicy: Always
  {{- else }}
    - {name: xds, containerPort: 7701}
  readinessProbe:
    httpGet: {path: /healthz, port: router-health}
    periodSeconds: 2
    timeoutSeconds: 2
  {{- include "shingle.outlastEndpoint" . | nindent 2 }}
  {{- end }}
  livenessProbe:
    httpGet: {path: /livez, port: router-health}
    timeoutSeconds: 5
    failureThreshold: 6
  resources: {{- toYaml $router.resources | nindent 4 }}
  volumeMounts:
    - {name: router-tls, mountPath: /etc/shingle/tls, readOnly: true}
    - {name: cache, mountPath: /var/lib/shingle}
    - {name: cache-key, mountPath: /run/shingle}
{{- end }}

{{- define "shingle.routerVolumes" -}}
{{ include "shingle.tlsVolume" (list . "router") }}
- {name: cache, emptyDir: {}}
# The key that seals the cache stays off the node's disk.
- {name: cache-key, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
{{- end }}
