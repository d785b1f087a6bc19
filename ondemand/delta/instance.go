package delta

import (
	"strconv"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// Instance returns the number that tells this Envoy process from all others, or zero if it has
// none. Envoy offers nothing but a node id, which a fleet may share. But it lists the versions of
// its clusters on every stream, so the number is kept in that of [render.InstanceCluster].
func (s *Stream) Instance() int64 { return s.instance }

// receiveInstance takes the version of the instance cluster that Envoy holds, if any. One that
// is held is never replaced, as Envoy would reset its lifeline and so seem to say goodbye.
func (s *Stream) receiveInstance(held string) {
	s.instance = parseVersion(held).mark
	if held != "" || !s.Settings.Extended {
		return
	}
	fresh := s.Config.Instance
	s.outbox.add(delivery{
		step: sendClusters, name: render.InstanceCluster, body: render.Instance(InstanceID(fresh)), mark: fresh, alone: true,
		done: func(v ack) {
			if v.accepted {
				s.instance = fresh
			}
		},
	})
}

// InstanceID returns the text by which the rest of Shingle knows an instance.
func InstanceID(instance int64) string { return strconv.FormatInt(instance, 36) }
