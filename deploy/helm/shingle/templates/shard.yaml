{{- $shard := list . "shard" }}
{{- $values := .Values.shard }}
{{- $secrets := include "shingle.shardSecrets" . }}
{{- $toldZone := semverCompare ">=1.35.0-0" .Capabilities.KubeVersion.Version }}
{{- $byZone := or (eq $values.failureDomain "zone") (and (eq $values.failureDomain "auto") $toldZone) }}
{{ include "shingle.workload" (list . "StatefulSet" "shard") }}
  serviceName: {{ include "shingle.name" $shard }}
  # Started one by one, the first would load everything, and one that is stuck would hold up the rest.
  podManagementPolicy: Parallel
  minReadySeconds: {{ $values.minReadySeconds }}
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Retain}
  selector:
    matchLabels: {{- include "shingle.selector" $shard | nindent 6 }}
  volumeClaimTemplates: {{- include "shingle.claim" $values.storage | nindent 4 }}
  template:
    {{- include "shingle.pod" $shard | nindent 4 }}
      terminationGracePeriodSeconds: {{ add $values.handoverSeconds 20 }}
      containers:
        - name: shard
          {{- include "shingle.container" .Values.image | nindent 10 }}
          command: [shingle, shard]
          args:
            {{- include "shingle.serverArgs" . | nindent 12 }}
            - --zone=$(FAILURE_DOMAIN)
            # Not the volume's root, whose mode and lost+found are not the shard's.
            - --data=/var/lib/shingle/shard
            - --api-addr=0.0.0.0:7700
            - --xds-addr=0.0.0.0:7701
            - --link-addr=0.0.0.0:7702
            # DNS caches give a restarted pod's old address for 30 seconds, so the name is only for
            # when etcd is down and cannot tell others the new one. IPv6 needs the brackets.
            - --advertise-addr=[$(POD_IP)]:7702
            - --advertise-fallback-addr=$(POD_NAME).{{ include "shingle.host" $shard }}:7702
            - --handover-timeout={{ $values.handoverSeconds }}s
            - --drop-after={{ $values.dropAfterSeconds }}s
            {{- $edge := .Values.edge }}{{ $challenge := .Values.challenge }}{{ $acme := .Values.acme }}{{ $setup := .Values.setup | default dict }}
            {{- include "shingle.flags" (dict
              "issuer" .Values.issuer "countries" (not (empty (.Values.envoy.countryDatabase).volume))
              "cname-target" $edge.cnameTarget "edge-ips" $edge.ips "reserved-names" $edge.reservedNames
              "challenge-zone" $challenge.zone "challenge-ns" $challenge.nameServers "challenge-addr" (and $challenge.zone "0.0.0.0:5353")
              "setup-addr" (and $setup.url "0.0.0.0:7705") "setup-url" $setup.url "setup-name" $setup.name "setup-logo" $setup.logo "setup-color" $setup.color
              "acme-directory" $acme.directory "acme-agree-terms" $acme.agreeTerms "acme-email" $acme.email
              "acme-profile" $acme.profile "acme-limits" $acme.limits "acme-ca-file" (and $acme.caSecret "/etc/shingle/acme-ca/ca.crt")
              "acme-eab-key-id" $acme.eab.keyID "acme-eab-key-file" (and $acme.eab.secret "/etc/shingle/acme-eab/key")
              "acme-preferred-chain" $acme.preferredChain
            ) | trim | nindent 12 }}
            {{- range $i, $ca := $acme.fallbacks }}
            {{- $fields := list (print "directory=" $ca.directory) }}
            {{- range $key, $value := dict
              "email" $ca.email "profile" $ca.profile "limits" $ca.limits "preferred-chain" $ca.preferredChain
              "ca-file" (and $ca.caSecret (printf "/etc/shingle/acme-ca-%d/ca.crt" $i))
              "eab-key-id" ($ca.eab).keyID "eab-key-file" (and ($ca.eab).secret (printf "/etc/shingle/acme-eab-%d/key" $i)) }}
            {{- if $value }}{{ $fields = append $fields (print $key "=" $value) }}{{ end }}
            {{- end }}
            - {{ print "--acme-fallback=" (join "," $fields) | quote }}
            {{- end }}
            {{- with (.Values.console).url }}
            - {{ print "--console-url=" . | quote }}
            {{- end }}
            {{- if (.Values.oidc).issuer }}{{ $oidc := .Values.oidc }}
            {{- include "shingle.flags" (dict
              "oidc-issuer" $oidc.issuer "oidc-client-id" $oidc.clientID "oidc-client-secret-file" (and $oidc.clientSecret "/etc/shingle/oidc/secret")
              "oidc-groups-claim" $oidc.groupsClaim "oidc-session" $oidc.session
            ) | trim | nindent 12 }}
            {{- range $group, $role := $oidc.roles }}
            - {{ print "--oidc-roles=" $group "=" $role | quote }}
            {{- end }}
            {{- end }}
            {{- with $values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: FAILURE_DOMAIN
              valueFrom:
                fieldRef:
                  fieldPath: {{ $byZone | ternary "metadata.labels['topology.kubernetes.io/zone']" "spec.nodeName" }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # For commands that are run in this container.
            - {name: SHINGLE_API, value: "https://127.0.0.1:7700"}
            - {name: SHINGLE_API_CA, value: /etc/shingle/tls/ca.crt}
            - {name: TMPDIR, value: /var/lib/shingle} # where `store restore -` keeps its input
            {{- include "shingle.storeEnv" . | trim | nindent 12 }}
            {{- include "shingle.serverEnv" $shard | nindent 12 }}
          ports:
            - {name: api, containerPort: 7700}
            - {name: xds, containerPort: 7701}
            - {name: link, containerPort: 7702}
            - {name: health, containerPort: 7703}
            - {name: metrics, containerPort: 7704}
            {{- if $setup.url }}
            - {name: setup, containerPort: 7705}
            {{- end }}
            {{- if $challenge.zone }}
            - {name: dns-udp, containerPort: 5353, protocol: UDP}
            - {name: dns-tcp, containerPort: 5353, protocol: TCP}
            {{- end }}
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          # Neither of these waits for etcd, or for the shard to load.
          startupProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- include "shingle.outlastEndpoint" . | nindent 10 }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/shingle}
            {{- include "shingle.secretMounts" $secrets | trim | nindent 12 }}
      volumes: {{- include "shingle.secretVolumes" $secrets | trim | nindent 8 }}
---
{{ include "shingle.disruptionBudget" $shard }}
{{- if $values.autoscaling.enabled }}
---
{{- /* Until a shard that has gone is dropped, some partitions have one holder. */}}
{{ include "shingle.autoscaler" (list . "StatefulSet" (mul 2 $values.dropAfterSeconds) "shard") }}
{{- end }}
