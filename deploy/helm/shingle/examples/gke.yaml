# What Google Kubernetes Engine needs, to add to your other values. Replace the example names, and
# the address with a static one that you have reserved in the cluster's region.
#
# Its load balancer passes connections through, so Envoy sees visitors' addresses with no PROXY header.
challenge:
  zone: acme.platform.example
  nameServers: [ns1.platform.example, ns2.platform.example]
  # Its default controller refuses a Service that has both TCP and UDP, and lets two share an address.
  servicePerProtocol: true
  service:
    spec: {loadBalancerIP: 192.0.2.53}
