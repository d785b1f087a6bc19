# Gives each shard a name. Others need that while it loads and while it hands over.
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
{{ include "shingle.service" (list . .Values.envoy.service "envoy") }}
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: tcp}
    - {name: http, port: 80, targetPort: http, appProtocol: tcp}
{{- if ne .Values.router.mode "sidecar" }}
{{- $server := eq .Values.router.mode "deployment" | ternary "router" "shard" }}
---
# Headless, so that Envoy knows every server, and tries another when one fails.
apiVersion: v1
kind: Service
metadata: {{- include "shingle.metadata" (list . "xds" $server) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "shingle.selector" (list . $server) | nindent 4 }}
  ports:
    - {name: xds, port: 7701, targetPort: xds}
{{- end }}
{{- if .Values.challenge.zone }}
---
{{ include "shingle.service" (list . .Values.challenge.service "dns" "shard") }}
  ports:
    - {name: dns-udp, port: 53, targetPort: dns-udp, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- end }}
