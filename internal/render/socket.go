package render

import corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

// SocketJSON is [Bootstrap.JSON] for an Envoy that finds xDS at a Unix socket, in place
// of b.XDS. Unlike loopback, that can be kept from the machine's other users.
func (b Bootstrap) SocketJSON(path string) ([]byte, error) {
	b.XDS = []Server{{Host: "127.0.0.1", Port: 1}} // holds the socket's place
	if _, err := b.JSON(); err != nil {
		return nil, err
	}
	config := b.config()
	for _, cluster := range config.GetStaticResources().GetClusters() {
		cluster.LoadAssignment = loadAssignment(cluster.GetName(), &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: path}}})
	}
	return marshalJSON(config)
}
