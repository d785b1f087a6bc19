{{- if .Values.tls.certManager.enabled }}
{{- $values := .Values.tls.certManager }}
{{- $ca := include "shingle.name" (list . "ca") }}
{{- if not $values.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "shingle.metadata" (list . "self-signed" "ca") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "shingle.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $ca }}
  secretName: {{ $ca }}
  duration: 87600h
  # With a new key, peers whose certificates were renewed would refuse those whose were not.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ include "shingle.name" (list . "self-signed") }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "shingle.metadata" (list . "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $ca }}}
{{- end }}
{{- range $role := eq .Values.router.mode "none" | ternary (list "shard" "envoy") (list "shard" "router" "envoy") }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "shingle.metadata" (list $ $role) | nindent 2 }}
spec:
  secretName: {{ include "shingle.tlsSecret" (list $ $role) }}
  duration: {{ $values.duration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- $values.issuerRef | default (dict "name" $ca) | toYaml | nindent 4 }}
  usages: [digital signature, client auth{{ if ne $role "envoy" }}, server auth{{ end }}]
  commonName: {{ $role }}.shingle
  dnsNames:
    - {{ $role }}.shingle
  {{- if eq $role "shard" }}
    {{- $api := include "shingle.name" (list $ "api") }}
    - localhost
    - {{ $api }}
    - {{ $api }}.{{ $.Release.Namespace }}
    - {{ $api }}.{{ $.Release.Namespace }}.svc
    - {{ $api }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
    {{- if $.Values.etcd.trial.enabled }}
    - {{ include "shingle.name" (list $ "etcd") }}
    {{- end }}
    {{- range $values.apiNames }}
    - {{ quote . }}
    {{- end }}
  ipAddresses: [127.0.0.1]
  {{- end }}
{{- end }}
{{- end }}
