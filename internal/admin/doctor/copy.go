package doctor

import (
	"fmt"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	// A disk is nearly full once its free space is under both of these. The alert has the same.
	minFreeShare, minFreeBytes = 0.1, 2 << 30
	// damageShown is for how long a damaged copy is reported, though it has been loaded again.
	damageShown = 24 * time.Hour
)

// copies checks each shard's file, and the disk that it is on.
func (e *exam) copies() {
	for _, v := range e.Health {
		c := v.GetCopy()
		switch free := c.GetFreeBytes(); {
		case c.GetWriteError() != "":
			e.add(failure, shinglev1.Finding_COPY_UNWRITABLE, fmt.Sprintf("shard %s cannot write its copy: %s", c.GetShard(), c.GetWriteError()),
				"Free or add space on the disk of its --data. It serves what it has meanwhile, and catches up by itself.")
		case free < minFreeBytes && float64(free) < minFreeShare*float64(c.GetDiskBytes()):
			e.add(warning, shinglev1.Finding_DISK_NEARLY_FULL, fmt.Sprintf("the disk of shard %s has %s free of %s", c.GetShard(), mebibytes(free), mebibytes(c.GetDiskBytes())),
				"Free or add space on the disk of its --data.")
		}
		if found := time.UnixMilli(c.GetDamageUnixMilli()); c.GetDamage() != "" && e.Now.Sub(found) < damageShown {
			e.add(warning, shinglev1.Finding_COPY_DAMAGED, fmt.Sprintf("shard %s found its copy damaged at %s: %s", c.GetShard(), date(found), c.GetDamage()),
				"It loads the copy again by itself, once it reaches etcd. Check its disk and its memory.")
		}
	}
}
