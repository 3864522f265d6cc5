package signing

// Cause is a fixed word for why an event is rejected.
type Cause string

// The causes of a Failure. The last comes from a Memory.
const (
	Unsigned Cause = "unsigned"
	Signer   Cause = "signer"  // another key signed it
	Altered  Cause = "altered" // or forged
	Moved    Cause = "moved"   // signed for another subject
	Expired  Cause = "signature-expired"
	Future   Cause = "signature-future"
	Replayed Cause = "replayed"
)

// Failure is the error for an event that is rejected. Reason is safe to print.
type Failure struct {
	Cause  Cause
	Reason string
}

func (f *Failure) Error() string { return f.Reason }

func altered(how string) error {
	return &Failure{Altered, "it was altered or forged: " + how + "; find what changes events between the publisher and here"}
}
