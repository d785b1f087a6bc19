{{- with .Values.telemetry.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "shingle.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Shards, routers and Envoys.
  selector:
    matchLabels: {{- omit (include "shingle.selector" (list $ "any") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .interval }}}
    - {port: envoy-metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
