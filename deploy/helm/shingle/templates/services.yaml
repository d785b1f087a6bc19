# Gives each shard a name, by which others find it while etcd is down, ready or not.
apiVersion: v1
kind: Service
metadata: {{- include "shingle.metadata" (list . "shard") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "shingle.selector" (list . "shard") | nindent 4 }}
  ports:
    - {name: link, port: 7702, targetPort: link}
---
{{ include "shingle.service" (list . .Values.shard.service "api" "shard") }}
  ports:
    - {name: https, port: 7700, targetPort: api}
---
{{- $front := deepCopy .Values.envoy.service }}
{{- /* Under the policy Cluster, a node puts its own address in place of the visitor's. */}}
{{- if not (or (eq $front.type "ClusterIP") .Values.envoy.proxyProtocol) }}
{{- $_ := set $front "spec" (merge $front.spec (dict "externalTrafficPolicy" "Local")) }}
{{- end }}
{{ include "shingle.service" (list . $front "envoy") }}
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: tcp}
    - {name: http, port: 80, targetPort: http, appProtocol: tcp}
{{- if .Values.envoy.http3 }}
    - {name: http3, port: 443, targetPort: 8443, protocol: UDP}
{{- end }}
{{- $internal := dict "type" "ClusterIP" }}
{{- $server := eq .Values.router.mode "deployment" | ternary "router" "shard" }}
---
# Where Envoys find xDS. It has an address of its own, as DNS caches would give those of pods that
# have gone. It is there with sidecars too, for the Envoys of the mode before.
{{ include "shingle.service" (list . $internal "ads" $server) }}
  ports:
    - {name: xds, port: 7701, targetPort: xds}
---
# Envoys of the first release dial this name until an upgrade has replaced them. It was headless,
# and Kubernetes cannot give such a Service an address.
apiVersion: v1
kind: Service
metadata: {{- include "shingle.metadata" (list . "xds" $server) | nindent 2 }}
spec:
  type: ExternalName
  externalName: {{ include "shingle.host" (list . "ads") | trimSuffix "." }}
---
# Where a router finds its first shard, which tells it of the rest.
{{ include "shingle.service" (list . $internal "link" "shard") }}
  ports:
    - {name: link, port: 7702, targetPort: link}
{{- if (.Values.setup).url }}
---
{{ include "shingle.service" (list . $internal "setup" "shard") }}
  ports:
    - {name: http, port: 80, targetPort: setup}
{{- end }}
{{- if .Values.challenge.zone }}
---
{{ include "shingle.service" (list . .Values.challenge.service "dns" "shard") }}
  ports:
    - {name: dns-udp, port: 53, targetPort: dns-udp, protocol: UDP}
{{- if .Values.challenge.servicePerProtocol }}
---
{{ include "shingle.service" (list . .Values.challenge.service "dns-tcp" "shard") }}
  ports:
{{- end }}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- end }}
