package wire

// IsDurable reports whether the subscription outlives its client. Only such a one has an expiry.
func (s *Subscription) IsDurable() bool { return s.GetExpiryMs() > 0 }
