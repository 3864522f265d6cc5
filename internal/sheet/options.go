package sheet

import "golang.org/x/text/encoding"

// Limits on the text. They bound the memory that a Reader holds.
const (
	MaxRowBytes = 1 << 20 // in one row, with any line breaks inside its quotes
	MaxColumns  = 4096
	MaxRowLines = 100 // over which one row's quoted cells may run

	// The header and the first row must lie within the sample.
	sampleLines = 256 // that are not blank
	sampleBytes = 4 << 20
)

// Options override detection and tell it what the caller expects.
type Options struct {
	// Delimiter separates cells. A space stands for any run of spaces, and
	// zero for the one that fits the text.
	Delimiter byte
	// Encoding is the text's, unless it has a byte-order mark. Nil detects it.
	Encoding encoding.Encoding
	// Expected reports whether the caller looks for a column of this name,
	// which helps to tell the header from the lines around it. It may be nil.
	Expected func(name string) bool
	// RowNames drops a first column of row numbers that has no name, as R and
	// pandas write it.
	RowNames bool
	// Ready is for text that is still being written. It reports whether a Read
	// would return at once; if not, detection makes do with the rows so far.
	// Nil means always.
	Ready func() bool
}

func (o Options) ready() bool { return o.Ready == nil || o.Ready() }

func (o Options) expects(name string) bool { return o.Expected != nil && o.Expected(name) }
