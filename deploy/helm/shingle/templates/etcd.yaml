{{- if .Values.etcd.trial.enabled }}
{{- $etcd := list . "etcd" }}
{{- $values := .Values.etcd.trial }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "shingle.metadata" $etcd | nindent 2 }}
spec:
  serviceName: {{ include "shingle.name" $etcd }}
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "shingle.selector" $etcd | nindent 6 }}
  volumeClaimTemplates: {{- include "shingle.claim" $values.storage | nindent 4 }}
  template:
    {{- include "shingle.pod" $etcd | nindent 4 }}
      containers:
        - name: etcd
          {{- include "shingle.container" .Values.image | nindent 10 }}
          command: [shingle, trial-etcd]
          args:
            - --data=/var/lib/shingle/etcd
            - --listen-addr=0.0.0.0:2379
            - --tls-dir=/etc/shingle/tls
            - --etcd-quota={{ $values.quota }}
            - --log-format={{ .Values.telemetry.logFormat }}
          ports:
            - {name: etcd, containerPort: 2379}
          readinessProbe:
            tcpSocket: {port: etcd}
            periodSeconds: 2
          resources: {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/shingle}
            - {name: shard-tls, mountPath: /etc/shingle/tls, readOnly: true}
      volumes: {{- include "shingle.tlsVolume" (list . "shard") | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shingle.metadata" $etcd | nindent 2 }}
spec:
  selector: {{- include "shingle.selector" $etcd | nindent 4 }}
  ports:
    - {name: etcd, port: 2379, targetPort: etcd}
{{- end }}
