# Leads the autoscaler's questions to the tests, as a node without cgroups has no CPU figures.
apiVersion: v1
kind: Service
metadata: {name: metrics, namespace: kube-system}
spec:
  ports: [{name: https, port: 443}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: metrics
  namespace: kube-system
  labels: {kubernetes.io/service-name: metrics}
addressType: IPv4
ports: [{name: https, port: 4443}]
endpoints: [{addresses: [10.88.0.1], conditions: {ready: true}}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: metrics, namespace: kube-system}
  insecureSkipTLSVerify: true
