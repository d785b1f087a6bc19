# What every release of the tests is given, after its own values.
image: {repository: shingle}
allowOrigins: [10.88.0.1/32]
# One small machine has to admit them all.
shard: {resources: {requests: {cpu: 10m, memory: 32Mi}}}
router: {resources: {requests: {cpu: 10m, memory: 32Mi}}}
envoy: {resources: {requests: {cpu: 10m, memory: 32Mi}}}
etcd: {trial: {resources: {requests: {cpu: 10m, memory: 32Mi}}}}
