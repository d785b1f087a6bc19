{{- define "shingle.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "shingle.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "shingle.selector" . | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}

{{- /* Takes (list $ PORT COMPONENT...). */}}
{{- define "shingle.admitComponents" -}}
- ports: [{port: {{ index . 1 }}}]
  from:
    {{- range slice . 2 }}
    - podSelector:
        matchLabels: {{- include "shingle.selector" (list (first $) .) | nindent 10 }}
    {{- end }}
{{- end }}

{{- /* Takes (list PORT PEERS). A rule with no peers would admit everyone. */}}
{{- define "shingle.admitPeers" -}}
{{- if last . -}}
- ports: [{port: {{ first . }}}]
  from: {{- last . | toYaml | nindent 4 }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $values := .Values.networkPolicy }}
{{- $mode := .Values.router.mode }}
{{ include "shingle.policy" (list . "shard") }}
  ingress:
    {{- include "shingle.admitComponents" (list . 7702 "shard" (eq $mode "sidecar" | ternary "envoy" "router")) | nindent 4 }}
    {{- /* In every mode, as Envoys of the last one are running while the mode is changed. */}}
    {{- include "shingle.admitComponents" (list . 7701 "envoy") | nindent 4 }}
    {{- include "shingle.admitPeers" (list 7700 $values.apiFrom) | nindent 4 }}
    {{- include "shingle.admitPeers" (list 7704 $values.metricsFrom) | nindent 4 }}
    {{- if (.Values.setup).url }}
    {{- include "shingle.admitComponents" (list . 7705 "envoy") | nindent 4 }}
    {{- include "shingle.admitPeers" (list 7705 $values.setupFrom) | nindent 4 }}
    {{- end }}
    {{- if .Values.challenge.zone }}
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    {{- end }}
---
{{ include "shingle.policy" (list . "envoy") }}
  ingress:
    - ports: [{port: 8443}, {port: 8080}{{ if .Values.envoy.http3 }}, {port: 8443, protocol: UDP}{{ end }}]
      {{- with $values.visitorsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- include "shingle.admitPeers" (list 9902 $values.healthFrom) | nindent 4 }}
    {{- include "shingle.admitPeers" (list 9903 $values.metricsFrom) | nindent 4 }}
    {{- if eq $mode "sidecar" }}
    {{- include "shingle.admitPeers" (list 7704 $values.metricsFrom) | nindent 4 }}
    {{- end }}
{{- if eq $mode "deployment" }}
---
{{ include "shingle.policy" (list . "router") }}
  ingress:
    {{- include "shingle.admitComponents" (list . 7701 "envoy") | nindent 4 }}
    {{- include "shingle.admitPeers" (list 7704 $values.metricsFrom) | nindent 4 }}
{{- end }}
{{- if .Values.etcd.trial.enabled }}
---
{{ include "shingle.policy" (list . "etcd") }}
  ingress: {{- include "shingle.admitComponents" (list . 2379 "shard" "init") | nindent 4 }}
{{- end }}
{{- end }}
