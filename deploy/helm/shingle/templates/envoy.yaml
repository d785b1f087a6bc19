{{- $envoy := list . "envoy" }}
{{- $values := .Values.envoy }}
{{- $sidecar := eq .Values.router.mode "sidecar" }}
{{- $any := $values.ipv6 | ternary "[::]" "0.0.0.0" }}
{{ include "shingle.workload" (list . "Deployment" "envoy") }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "shingle.selector" $envoy | nindent 6 }}
  template:
    {{- include "shingle.pod" $envoy | nindent 4 }}
      terminationGracePeriodSeconds: {{ add $values.drain.delaySeconds $values.drain.timeoutSeconds 30 }}
      initContainers:
        # Envoy's image has neither shingle nor a shell.
        - name: bootstrap
          {{- include "shingle.container" .Values.image | nindent 10 }}
          command: [shingle, envoy, bootstrap]
          args:
            - --out=/run/envoy/envoy.json
            - --copy-shingle=/run/envoy/shingle
            - --sds-dir=/run/envoy
            - --tls-dir=/etc/shingle/tls
            - --node-id=$(POD_NAME)
            - --xds-addr={{ $sidecar | ternary "127.0.0.1" (include "shingle.host" (list . "ads")) }}:7701
            - --https-addr={{ $any }}:8443
            - --http-addr={{ $any }}:8080
            - --health-addr={{ $any }}:9902
            - --metrics-addr={{ $any }}:9903
            - --admin-addr=127.0.0.1:9901
            - --public-https-port=443
            {{- include "shingle.flags" (dict
              "budget" $values.budget "require" $values.require "access-log" ($values.accessLog | ternary "stdout" "off")
              "proxy-protocol" $values.proxyProtocol "trusted-proxies" $values.trustedProxies
              "promote" $values.promote "http3" $values.http3 "fallback" $values.fallback "region" $values.region
              "country-database" (and ($values.countryDatabase).volume (print "/etc/shingle/countries/" $values.countryDatabase.file))
            ) | trim | nindent 12 }}
            {{- with $values.bootstrapArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env: {{- include "shingle.podName" . | nindent 12 }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: bootstrap, mountPath: /run/envoy}
        {{- if $sidecar }}
        {{- include "shingle.routerContainer" . | nindent 8 }}
        {{- end }}
      containers:
        - name: envoy
          {{- include "shingle.container" $values.image | nindent 10 }}
          command: [/usr/local/bin/envoy]
          args:
            - --config-path
            - /run/envoy/envoy.json
            - --concurrency
            - {{ quote $values.workers }}
            - --disable-hot-restart
            - --log-level
            - warn
            # At warn, one rejected secret logs a line for every secret held, and each body that is too large logs its URL.
            - --component-log-level
            - config:error,http:critical
            - --file-flush-interval-msec
            - "1000"
            {{- with $values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            {{- if $values.http3 }}
            - {name: http3, containerPort: 8443, protocol: UDP}
            {{- end }}
            - {name: http, containerPort: 8080}
            - {name: health, containerPort: 9902}
            - {name: envoy-metrics, containerPort: 9903}
          # It waits an hour for Shingle before it is restarted.
          startupProbe:
            httpGet: {path: /ready, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 1800
          # Not /ready, which fails as the drain begins. A node whose last Envoy is leaving sends it
          # the load balancer's connections only while this passes, and otherwise drops them.
          readinessProbe:
            httpGet: {path: /live, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /live, port: health}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          lifecycle:
            preStop:
              exec:
                command:
                  - /run/envoy/shingle
                  - envoy
                  - drain
                  - --admin-addr=127.0.0.1:9901
                  - --delay={{ $values.drain.delaySeconds }}s
                  - --timeout={{ $values.drain.timeoutSeconds }}s
          resources: {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: bootstrap, mountPath: /run/envoy, readOnly: true}
            - {name: envoy-tls, mountPath: /etc/shingle/tls, readOnly: true}
            {{- if ($values.countryDatabase).volume }}
            - {name: countries, mountPath: /etc/shingle/countries, readOnly: true}
            {{- end }}
      volumes:
        - {name: bootstrap, emptyDir: {}}
        {{- with ($values.countryDatabase).volume }}
        - {{ merge (dict "name" "countries") . | toJson }}
        {{- end }}
        {{- include "shingle.tlsVolume" $envoy | nindent 8 }}
        {{- if $sidecar }}
        {{- include "shingle.routerVolumes" . | nindent 8 }}
        {{- end }}
---
{{ include "shingle.disruptionBudget" $envoy }}
{{- if $values.autoscaling.enabled }}
---
{{ include "shingle.autoscaler" (list . "Deployment" 300 "envoy") }}
{{- end }}
