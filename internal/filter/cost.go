package filter

import "errors"

// Work is counted in units of about a nanosecond. BenchmarkCost compares these
// prices with the clock.
const (
	runWork       = 2000 // starting, and wording an error
	termWork      = 80
	callWork      = 400 // a function that parses, formats or allocates
	itemWork      = 10  // looking at one member or item
	textWork      = 2   // comparing or searching one byte
	caseWork      = 30  // changing the case of one byte
	patternWork   = 15  // one step of a regular expression on one byte
	parseByteWork = 10
	parseItemWork = 250
	attributeWork = 1500 // making up the attributes that are missing

	// maxWork bounds one run, parsing aside.
	maxWork = 10_000_000
)

var errTooMuchWork = errors.New("the expression takes too much work on data of this size; simplify it")

// price is work as a linear function of an event's size.
type price struct{ fixed, perItem, perByte int64 }

// size bounds the count of values in a part of a message, and its bytes.
type size struct{ items, bytes int64 }

// Cost is an upper estimate of the nanoseconds that one run takes, parsing
// included. It depends only on the program and the event, and parses nothing.
func (p *Program) Cost(in *Input) int64 {
	in.measure()
	parsed := in.headerSize
	if p.readsData || in.maybeStructured {
		parsed = size{parsed.items + in.bodySize.items, parsed.bytes + in.bodySize.bytes}
	}
	return runWork + attributeWork + parsed.items*parseItemWork + parsed.bytes*parseByteWork + p.allowance(in)
}

// allowance is the work at which a run is stopped, which makes Cost a bound
// even where a loop would take quadratic time.
func (p *Program) allowance(in *Input) int64 {
	in.measure()
	items := in.headerSize.items + in.bodySize.items + madeUpAttributes
	bytes := in.headerSize.bytes + in.bodySize.bytes + p.ownBytes + in.madeUpBytes()
	return min(p.price.fixed+p.price.perItem*items+p.price.perByte*bytes, maxWork)
}

// run is the state of one run.
type run struct {
	in   *Input
	left int64
	// item and index are # and #index in a predicate.
	item  value
	index int
}

// spend comes before any work that grows with the data.
func (r *run) spend(count int, work int64) error {
	if r.left -= int64(count) * work; r.left < 0 {
		return errTooMuchWork
	}
	return nil
}
