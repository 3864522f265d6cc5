package drop

// Hold is why no subscriber got an event, when that is what each had asked for.
type Hold uint8

// The holds, by how far the event got.
const (
	Rejected Hold = iota // its offer or its path did not meet the requirement
	Filtered             // it failed a filter or a deadband
	Standby              // a better publisher was sending
	Thinned              // a newer event took its turn
	numHolds
)

var holdNames = [numHolds]string{Rejected: "rejected", Filtered: "filtered", Standby: "standby", Thinned: "thinned"}

// String is the hold's name in status, metrics and traces.
func (h Hold) String() string { return holdNames[h] }

// Holds has a count for each Hold.
type Holds [numHolds]uint64

// ByName lists every hold, those that never happened too.
func (c *Holds) ByName() map[string]uint64 {
	m := make(map[string]uint64, numHolds)
	for h, name := range holdNames {
		m[name] = c[h]
	}
	return m
}
