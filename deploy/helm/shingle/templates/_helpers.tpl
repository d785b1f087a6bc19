{{/* Templates that are about one component take (list $ "shard"). */}}

{{- define "shingle.name" -}}
{{- $root := first . }}{{ $release := $root.Release.Name -}}
{{ contains "shingle" $release | ternary $release (print $release "-shingle") }}-{{ last . }}
{{- end }}

{{/* A Service's full name, which costs one DNS question and not one for each search domain. */}}
{{- define "shingle.host" -}}
{{- $root := first . -}}
{{ include "shingle.name" . }}.{{ $root.Release.Namespace }}.svc.{{ $root.Values.clusterDomain }}.
{{- end }}

{{- define "shingle.selector" -}}
app.kubernetes.io/name: shingle
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ NAME COMPONENT), or just the component if that is the name too. */}}
{{- define "shingle.metadata" -}}
{{- $root := first . -}}
name: {{ include "shingle.name" (slice . 0 2) }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "shingle.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "shingle.tlsSecret" -}}
{{- $root := first . -}}
{{ get $root.Values.tls.secrets (last .) | default (print (include "shingle.name" .) "-tls") }}
{{- end }}

{{/* A pod template, up to its containers and volumes. */}}
{{- define "shingle.pod" -}}
{{- $root := first . }}{{ $component := last . -}}
{{- $pod := dig $component "pod" dict $root.Values.AsMap -}}
metadata:
  labels:
    {{- include "shingle.selector" . | fromYaml | mustMergeOverwrite (deepCopy ($pod.labels | default dict)) | toYaml | nindent 4 }}
  {{- /* An Envoy keeps its stream for as long as its server runs, so only new ones follow a new mode. */}}
  {{- $own := eq $component "envoy" | ternary (dict "shingle/router-mode" $root.Values.router.mode) dict }}
  {{- with merge $own ($pod.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # A Service named shingle-api would set SHINGLE_API_PORT and the like.
  enableServiceLinks: false
  securityContext: {{- toYaml $root.Values.podSecurityContext | nindent 4 }}
  {{- with $root.Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with omit $pod "labels" "annotations" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- if and (has $component (list "shard" "router" "envoy")) (not (hasKey $pod "topologySpreadConstraints")) }}
  topologySpreadConstraints:
    {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "shingle.selector" (list $root $component) | nindent 10 }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* What every container has. It takes the values of an image. */}}
{{- define "shingle.container" -}}
image: {{ print .repository ":" .tag | quote }}
imagePullPolicy: {{ .pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Nodes go on sending a pod its Services' new connections until they learn that it is leaving. */}}
{{- define "shingle.outlastEndpoint" -}}
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- end }}

{{- define "shingle.podName" -}}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- end }}

{{/* A flag for each entry of a dict that has a value. */}}
{{- define "shingle.flags" -}}
{{- range $name, $value := . }}
{{- if $value }}
- {{ print "--" $name "=" (join "," $value) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* The flags that shards and routers share. */}}
{{- define "shingle.serverArgs" -}}
- --id=$(POD_NAME)
- --tls-dir=/etc/shingle/tls
- --health-addr=0.0.0.0:7703
- --metrics-addr=0.0.0.0:7704
{{- with .Values.telemetry }}
{{- include "shingle.flags" (dict "log-level" .logLevel "log-format" .logFormat "pprof-addr" (and .pprof "127.0.0.1:6060") "allow-origins" $.Values.allowOrigins) }}
{{- end }}
{{- end }}

{{- define "shingle.serverEnv" -}}
{{- $root := first . -}}
{{ include "shingle.podName" . }}
{{- with ($root.Values.usage).databaseSecret }}
- {name: SHINGLE_USAGE_DB, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}
{{- end }}
{{- range $name, $value := $root.Values.telemetry.env }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- with (get $root.Values (last .)).extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes (list VOLUME SECRET ENTRY...). A whole volume follows its Secret; a subPath would not. */}}
{{- define "shingle.secretVolume" -}}
- name: {{ first . }}
  secret:
    secretName: {{ index . 1 | quote }}
    defaultMode: 288 # 0440
    items:
      {{- range slice . 2 }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end }}

{{- define "shingle.tlsVolume" -}}
{{ include "shingle.secretVolume" (list (print (last .) "-tls") (include "shingle.tlsSecret" .) "ca.crt" "tls.crt" "tls.key") }}
{{- end }}

{{- define "shingle.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .className }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: {storage: {{ .size }}}
{{- end }}

{{/* A Service that the values shape, up to its ports. Takes (list $ VALUES NAME COMPONENT). */}}
{{- define "shingle.service" -}}
{{- $root := first . }}{{ $service := index . 1 -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "shingle.metadata" (prepend (slice . 2) $root) | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- with $service.spec }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector: {{- include "shingle.selector" . | nindent 4 }}
{{- end }}

{{- define "shingle.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "shingle.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "shingle.selector" . | nindent 6 }}
{{- end }}

{{/*
A workload that may have an autoscaler, up to its count of pods. Takes (list $ KIND COMPONENT).

A revision that drops the count scales in to one pod, and so does a rollback to one that had
none. So a workload that began under an autoscaler never gets a count, and any other repeats
the one that is running.
*/}}
{{- define "shingle.workload" -}}
{{- $root := first . }}{{ $values := get $root.Values (last .) -}}
{{- $replicas := $values.replicas }}
{{- if $values.autoscaling.enabled }}
{{- $live := lookup "apps/v1" (index . 1) $root.Release.Namespace (include "shingle.name" .) }}
{{- $replicas = and $live (not (dig "metadata" "annotations" "shingle/replicas" "" $live)) $live.spec.replicas }}
{{- end -}}
apiVersion: apps/v1
kind: {{ index . 1 }}
metadata:
  {{- include "shingle.metadata" (list $root (last .)) | nindent 2 }}
  {{- if not $replicas }}
  annotations: {shingle/replicas: autoscaled}
  {{- end }}
spec:
  {{- with $replicas }}
  replicas: {{ . }}
  {{- end }}
{{- end }}

{{/* Takes (list $ KIND SECONDS COMPONENT), and removes one pod in that many seconds at most. */}}
{{- define "shingle.autoscaler" -}}
{{- $root := first . }}{{ $values := get $root.Values (last .) -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "shingle.metadata" (list $root (last .)) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: {{ index . 1 }}, name: {{ include "shingle.name" . }}}
  minReplicas: {{ $values.replicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas }}
  metrics:
    - type: ContainerResource
      containerResource:
        container: {{ last . }}
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $values.autoscaling.cpuPercent }}}
  behavior:
    # A new pod is busy while it loads, which is no reason for another.
    scaleUp:
      stabilizationWindowSeconds: 60
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: {{ index . 2 }}}
{{- end }}
