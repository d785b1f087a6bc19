{{- /* Values that contradict each other. values.schema.json checks each alone. */}}
{{- $v := .Values }}{{ $etcd := $v.etcd }}{{ $acme := $v.acme }}{{ $tls := $v.tls }}
{{- $isACME := eq $v.issuer "acme" }}
{{- $schemes := print "," (join "," $etcd.endpoints) }}
{{- $halfBound := false }}
{{- range append (default list $acme.fallbacks) $acme }}{{ if ne (empty (.eab).keyID) (empty (.eab).secret) }}{{ $halfBound = true }}{{ end }}{{ end }}
{{- $rules := list
  (not (and $v.image.repository $v.image.tag))
  "set image.repository and image.tag to an image that you have built from deploy/Dockerfile"

  (gt (len (include "shingle.name" (list . "shard"))) 48)
  "the release's name is too long for the names of its pods"

  (not (or $etcd.endpoints $etcd.trial.enabled))
  "set etcd.endpoints to the members of your etcd, or etcd.trial.enabled for a trial"

  (and $etcd.trial.enabled (or $etcd.endpoints $etcd.caSecret $etcd.clientSecret $etcd.user))
  "etcd.trial.enabled rules out etcd.endpoints and the credentials for them"

  (ne (empty $etcd.user) (empty $etcd.passwordSecret))
  "etcd.user and etcd.passwordSecret go together"

  (and (or $etcd.caSecret $etcd.clientSecret) (contains ",http://" $schemes))
  "etcd.caSecret and etcd.clientSecret are for TLS, so etcd.endpoints must not start with http://"

  (and $tls.certManager.enabled (or $tls.secrets.shard $tls.secrets.router $tls.secrets.envoy))
  "cert-manager would overwrite tls.secrets; set tls.certManager.enabled=false to use them"

  (not (or $tls.certManager.enabled (and $tls.secrets.shard $tls.secrets.envoy)))
  "without tls.certManager, set tls.secrets.shard and tls.secrets.envoy"

  (not (or $tls.certManager.enabled $tls.secrets.router (eq $v.router.mode "none")))
  "without tls.certManager, routers need tls.secrets.router"

  (and (not $tls.certManager.enabled) (or $tls.certManager.issuerRef $tls.certManager.apiNames))
  "tls.certManager.issuerRef and apiNames need tls.certManager.enabled"

  (and (not $isACME) (or $acme.directory $acme.agreeTerms $acme.email $acme.profile $acme.limits $acme.caSecret $acme.eab.keyID $acme.preferredChain $acme.fallbacks))
  "the acme values need issuer=acme"

  (and $isACME (not $acme.directory))
  "issuer=acme needs acme.directory"

  (and $isACME (not $acme.agreeTerms))
  "issuer=acme needs acme.agreeTerms=true; first read the CA's terms of service, which its directory links to"

  (and $isACME (not (or $v.edge.cnameTarget $v.edge.ips)))
  "issuer=acme needs edge.cnameTarget or edge.ips, as it orders only for names that point there"

  $halfBound
  "acme.eab.keyID and acme.eab.secret go together, as do those of each fallback"

  (and ($v.setup).url (not (or $v.edge.cnameTarget $v.edge.ips)))
  "setup.url needs edge.cnameTarget or edge.ips, as the page gives the records that point there"

  (and ($v.oidc).issuer (not (and $v.oidc.clientID $v.oidc.roles ($v.console).url)))
  "oidc.issuer needs oidc.clientID, oidc.roles and console.url"

  (and (not ($v.oidc).issuer) (or ($v.oidc).clientID ($v.oidc).clientSecret ($v.oidc).roles))
  "the oidc values need oidc.issuer"

  (ne (empty $v.challenge.zone) (empty $v.challenge.nameServers))
  "challenge.zone and challenge.nameServers go together"

  (and $v.envoy.proxyProtocol $v.networkPolicy.enabled (not $v.networkPolicy.visitorsFrom))
  "with envoy.proxyProtocol whoever connects can claim any address, so set networkPolicy.visitorsFrom to the load balancer's ranges"
}}

{{- range $name := list "shard" "envoy" }}
{{- $part := get $v $name }}
{{- $rules = concat $rules (list
  (and $part.autoscaling.enabled (lt (int $part.autoscaling.maxReplicas) (int $part.replicas)))
  (printf "%s.autoscaling.maxReplicas is below %s.replicas, which is the fewest" $name $name)

  (and $part.autoscaling.enabled (not (dig "requests" "cpu" "" ($part.resources | default dict))))
  (printf "%s.autoscaling needs %s.resources.requests.cpu" $name $name)
) }}
{{- end }}

{{- define "shingle.bytes" }}
{{- $unit := dict "" 1 "M" 1e6 "G" 1e9 "Mi" 1048576 "Gi" 1073741824 }}
{{- mulf (regexFind "^[0-9.]+" .) (get $unit (regexFind "[A-Za-z]*$" .) | default 0) | int64 }}
{{- end }}
{{- $limit := dig "limits" "memory" "0" ($v.envoy.resources | default dict) | toString | include "shingle.bytes" | int64 }}
{{- $rules = concat $rules (list
  (and $limit (lt $limit (add (include "shingle.bytes" $v.envoy.budget) 134217728)))
  "envoy.resources.limits.memory must be at least 128Mi above envoy.budget, or visitors can get Envoy killed"

  (and $etcd.trial.enabled (lt (include "shingle.bytes" $etcd.trial.storage.size | int64) (add (include "shingle.bytes" $etcd.trial.quota) 536870912)))
  "etcd.trial.storage.size must be at least 512Mi above etcd.trial.quota, for etcd's log"

  (and .Release.IsInstall (eq (int $v.store.initRevision) 1)
    (lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" (include "shingle.name" (list . "shard")))))
  "an earlier install has left its shards' volumes: set store.initRevision=0 to go on with its store, or delete those volumes to start a new one"
) }}

{{- $broken := list }}
{{- range chunk 2 $rules }}
{{- if first . }}{{ $broken = append $broken (last .) }}{{ end }}
{{- end }}
{{- with $broken }}{{ fail (print "\n- " (join "\n- " .)) }}{{ end }}
