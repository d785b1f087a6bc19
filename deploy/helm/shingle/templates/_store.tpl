{{/* Where the store is. These are variables, so that `kubectl exec ... shingle store` needs no flags. */}}
{{- define "shingle.storeEnv" -}}
{{- $etcd := .Values.etcd -}}
{{- $env := dict "KEY_FILE" "/etc/shingle/key/key" "ETCD" (join "," $etcd.endpoints) "ETCD_PREFIX" $etcd.prefix "ETCD_USER" $etcd.user -}}
{{- if $etcd.trial.enabled }}
{{- $_ := set $env "ETCD" (printf "https://%s:2379" (include "shingle.name" (list . "etcd"))) }}
{{- end }}
{{- $secrets := include "shingle.storeSecrets" . | fromYaml }}
{{- range $volume, $files := dict
  "etcd-ca" (dict "ETCD_CA" "ca.crt")
  "etcd-client" (dict "ETCD_CERT" "tls.crt" "ETCD_KEY" "tls.key")
  "etcd-password" (dict "ETCD_PASSWORD_FILE" "password") }}
{{- range $name, $file := hasKey $secrets $volume | ternary $files dict }}
{{- $_ := set $env $name (printf "/etc/shingle/%s/%s" $volume $file) }}
{{- end }}
{{- end }}
{{- range $name, $value := $env }}
{{- if $value }}
- {name: SHINGLE_{{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- end }}

{{/* The Secrets that open it, as VOLUME: [SECRET, ENTRY...]. */}}
{{- define "shingle.storeSecrets" -}}
{{- $etcd := .Values.etcd -}}
{{- $own := and $etcd.trial.enabled (include "shingle.tlsSecret" (list . "shard")) -}}
key: [{{ quote .Values.store.keySecret }}, key]
{{- with or $own $etcd.caSecret }}
etcd-ca: [{{ quote . }}, ca.crt]
{{- end }}
{{- with or $own $etcd.clientSecret }}
etcd-client: [{{ quote . }}, tls.crt, tls.key]
{{- end }}
{{- with $etcd.passwordSecret }}
etcd-password: [{{ quote . }}, password]
{{- end }}
{{- end }}

{{/* A shard's Secrets, in the same form. */}}
{{- define "shingle.shardSecrets" -}}
{{ include "shingle.storeSecrets" . }}
tls: [{{ include "shingle.tlsSecret" (list . "shard") | quote }}, ca.crt, tls.crt, tls.key]
{{- with (.Values.oidc).clientSecret }}
oidc: [{{ quote . }}, secret]
{{- end }}
{{- with .Values.acme.caSecret }}
acme-ca: [{{ quote . }}, ca.crt]
{{- end }}
{{- with .Values.acme.eab.secret }}
acme-eab: [{{ quote . }}, key]
{{- end }}
{{- range $i, $ca := .Values.acme.fallbacks }}
{{- with $ca.caSecret }}
acme-ca-{{ $i }}: [{{ quote . }}, ca.crt]
{{- end }}
{{- with ($ca.eab).secret }}
acme-eab-{{ $i }}: [{{ quote . }}, key]
{{- end }}
{{- end }}
{{- end }}

{{/* These two take the text of such a list. */}}
{{- define "shingle.secretMounts" -}}
{{- range $volume, $_ := fromYaml . }}
- {name: {{ $volume }}, mountPath: /etc/shingle/{{ $volume }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "shingle.secretVolumes" -}}
{{- range $volume, $secret := fromYaml . }}
{{ include "shingle.secretVolume" (prepend $secret $volume) }}
{{- end }}
{{- end }}
