package api

// SubjectRefusals tells a publisher of its events that were refused and had no reply subject.
const SubjectRefusals = Prefix + "REFUSALS" // RefusalsRequest → RefusalsReply

// RefusalsRequest takes the Refusals of an earlier TopicsReply or FlushReply.
type RefusalsRequest struct {
	After uint64 `json:"after,omitempty"`
}

// RefusalsReply has the latest refusal of each subject and source of the user that asks, oldest first.
type RefusalsReply struct {
	Refusals []Refused `json:"refusals"`
	// Incomplete is set if some after After have been forgotten.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Refused says why an event was.
type Refused struct {
	// Number counts the user's refusals up to this one.
	Number  uint64 `json:"number"`
	Subject string `json:"subject"`
	// Source is cut to MaxRefusedSource bytes.
	Source string `json:"source,omitempty"`
	Reason string `json:"reason"`
	Code   Code   `json:"code"`
}

// MaxRefusedSource bounds Refused.Source.
const MaxRefusedSource = 256
