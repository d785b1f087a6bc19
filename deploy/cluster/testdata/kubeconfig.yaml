apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://10.88.0.1:6443", certificate-authority: /run/pki/ca/ca.crt}}]
users: [{name: test, user: {token: admin}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
