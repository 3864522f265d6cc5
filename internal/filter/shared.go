package filter

// maxShared bounds the programs that a Shared holds on to.
const maxShared = 64

// Shared gives the same Program for the same text, so that a thousand subscriptions
// with one filter keep one in the processor's cache. Its zero value is empty.
type Shared struct{ recent map[string]*Program }

// Condition is CompileCondition.
func (s *Shared) Condition(source string) (*Program, error) {
	if p := s.recent[source]; p != nil {
		return p, nil
	}
	p, err := CompileCondition(source)
	if err != nil {
		return nil, err
	}
	if s.recent == nil || len(s.recent) == maxShared {
		s.recent = map[string]*Program{}
	}
	s.recent[source] = p
	return p, nil
}
