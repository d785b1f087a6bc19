{{- if eq .Values.router.mode "deployment" }}
{{- $router := list . "router" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shingle.metadata" $router | nindent 2 }}
spec:
  replicas: {{ .Values.router.replicas }}
  minReadySeconds: {{ .Values.shard.minReadySeconds }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "shingle.selector" $router | nindent 6 }}
  template:
    {{- include "shingle.pod" $router | nindent 4 }}
      containers: {{- include "shingle.routerContainer" . | nindent 8 }}
      volumes: {{- include "shingle.routerVolumes" . | nindent 8 }}
---
{{ include "shingle.disruptionBudget" $router }}
{{- end }}
