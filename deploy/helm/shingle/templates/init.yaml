{{- /*
Shards never create the store, so that an etcd which has lost its data is not taken for a new
deployment. Nor is this a hook that runs after the install, as --wait would first wait for shards
that are waiting for it.
*/}}
{{- if eq (int .Values.store.initRevision) .Release.Revision }}
{{- $secrets := include "shingle.storeSecrets" . }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "shingle.metadata" (list . (print "init-" .Release.Revision) "init") | nindent 2 }}
  {{- /* The trial's etcd is not there yet for a hook. */}}
  {{- if not .Values.etcd.trial.enabled }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  {{- end }}
spec:
  backoffLimit: 20
  template:
    {{- include "shingle.pod" (list . "init") | nindent 4 }}
      restartPolicy: OnFailure
      {{- with pick .Values.shard.pod "nodeSelector" "tolerations" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      containers:
        - name: init
          {{- include "shingle.container" .Values.image | nindent 10 }}
          # A token would stay in the pod's log.
          command: [shingle, store, init, --if-absent, --no-token]
          env: {{- include "shingle.storeEnv" . | trim | nindent 12 }}
          resources: {{- toYaml .Values.shard.resources | nindent 12 }}
          volumeMounts: {{- include "shingle.secretMounts" $secrets | trim | nindent 12 }}
      volumes: {{- include "shingle.secretVolumes" $secrets | trim | nindent 8 }}
{{- end }}
