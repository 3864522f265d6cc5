package engine

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// Restored is the records of a backup as they are to be written. The mesh has gone on since it was taken:
//
//   - Consumers elsewhere have had numbers that each task will give again, so its output begins a new run.
//   - Hosts may have later plans, so each instance's plan gets an epoch beyond theirs.
//   - The state that was kept for other hosts is stale, and left out. Their next checkpoints replace it.
func Restored(saved []Record, wall time.Time, random *rand.Rand) (records []Record) {
	parsed, runs := make([]*wire.QueryRecord, len(saved)), map[uint64]uint64{}
	for i, record := range saved {
		if r := new(wire.QueryRecord); r.UnmarshalVT(record.Value) == nil {
			parsed[i] = r
		}
		if log := parsed[i].GetState().GetLog(); log != nil && strings.HasPrefix(record.Key, taskKind) {
			run := random.Uint64() | 1
			runs[log.Run], log.Run = run, run
		}
	}
	for i, record := range saved {
		switch r := parsed[i]; {
		case r == nil:
		case strings.HasPrefix(record.Key, spareKind):
			continue
		case strings.HasPrefix(record.Key, instanceKind):
			r.Epoch = max(r.Epoch+epochsAfterRestart, uint64(max(wall.UnixMilli(), 0)))
			record.Value = wire.Bytes(r)
		case strings.HasPrefix(record.Key, taskKind):
			for _, cursor := range r.State.GetInputs() {
				if run, isLocal := runs[cursor.Run]; isLocal {
					cursor.Run = run
				}
			}
			record.Value = wire.Bytes(r)
		}
		records = append(records, record)
	}
	return records
}
