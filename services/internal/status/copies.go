package status

import (
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// lostCopies describes each copy of a stream that its leader has stopped hearing.
func lostCopies(info *jetstream.StreamInfo) (lost []string) {
	if info.Cluster == nil {
		return nil
	}
	for _, peer := range info.Cluster.Replicas {
		// A peer that a new leader has never heard has no age.
		if peer.Offline || peer.Active > lostAfter || peer.Active == 0 && !peer.Current {
			lost = append(lost, fmt.Sprintf("the stream %s has lost its copy on the NATS server %s", info.Config.Name, peer.Name))
		}
	}
	return lost
}
