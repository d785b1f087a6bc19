# Starts a Kubernetes node, and then runs its arguments. It is the first process of new user, mount,
# network, PID, UTS and IPC namespaces, so the node ends with it. It starts in bin/cluster.
set -eu

# The directory's parents may be closed to this user.
mount --no-canonicalize --rbind . /mnt
cd /mnt/run
mount -t proc proc /proc
for dir in /run /tmp /var/lib; do mount -t tmpfs tmpfs $dir; done
mount --bind logs /var/log
mount --make-rshared /
hostname node
printf 'nameserver 10.88.0.1\nsearch cluster.local\n' >/run/resolv.conf
mount --bind /run/resolv.conf /etc/resolv.conf
export HOME=/tmp KUBECONFIG=/mnt/run/node/kubeconfig.yaml
export PATH=/mnt/run:/mnt/conda/bin:/mnt/debian/usr/bin:/mnt/debian/usr/sbin:/usr/bin:/usr/sbin
export LD_LIBRARY_PATH=/mnt/debian/usr/lib/$(uname -m)-linux-gnu

# Pods are on a bridge. Visitors have a namespace of their own, so the node takes them for outsiders.
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.88.0.1/16 dev cni0
ip link set cni0 up
ip route add default dev cni0
ip netns add visitors
ip link add visitors type veth peer eth0 netns visitors
ip address add 198.51.100.1/24 dev visitors
ip link set visitors up
ip -n visitors address add 198.51.100.7/24 dev eth0
ip -n visitors link set eth0 up
ip -n visitors route add default via 198.51.100.1
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

daemon() { "$@" >"/var/log/$1.log" 2>&1 & }
await() {
	for _ in $(seq 300); do
		"$@" >/tmp/awaited 2>&1 && return
		sleep 1
	done
	echo "gave up on $*: $(cat /tmp/awaited)" >&2
	exit 1
}

# Shingle's own CA serves for the API server, and for the etcd that stands in for a platform's.
shingle pki --out /run/pki --api-name 10.88.0.1,etcd-0.platform.example,etcd-1.platform.example,etcd-2.platform.example >/dev/null
echo 'admin,admin,admin,system:masters' >/run/tokens
daemon etcd --data-dir /var/lib/etcd
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 10.88.0.1 --service-cluster-ip-range 10.96.0.0/16 \
	--tls-cert-file /run/pki/shard/tls.crt --tls-private-key-file /run/pki/shard/tls.key --token-auth-file /run/tokens \
	--service-account-issuer https://issuer.test --service-account-key-file /run/pki/router/tls.crt \
	--service-account-signing-key-file /run/pki/router/tls.key --kubelet-preferred-address-types InternalIP
daemon containerd --config node/containerd.toml
await ctr version
for image in images/*.tar; do ctr --namespace k8s.io images import "$image" >/dev/null; done

await kubectl get --raw /readyz
daemon kube-controller-manager --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0 \
	--horizontal-pod-autoscaler-sync-period 2s --horizontal-pod-autoscaler-cpu-initialization-period 0s
daemon kube-scheduler --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0
daemon kubelet --kubeconfig $KUBECONFIG --config node/kubelet.yaml --node-ip 10.88.0.1
await kubectl wait --for condition=Ready node/node
daemon kube-proxy --kubeconfig $KUBECONFIG --proxy-mode nftables --conntrack-max-per-core 0 \
	--conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0
daemon coredns -conf node/Corefile
kubectl create --filename node/crds.yaml --filename node/metrics.yaml >/dev/null
kubectl wait --for condition=Established customresourcedefinitions --all >/dev/null

# The kubelet deletes a pod's logs with the pod.
mkdir /var/log/kept
while sleep 2; do cp -aln /var/log/pods/. /var/log/kept 2>/dev/null || true; done &

"$@"
exit # not by exec, as this shell reaps the node's orphans
