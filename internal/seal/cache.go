package seal

type cached interface{ *Flow | *openedGrant }

// cache keeps two generations of half its capacity each. What is used moves to
// the young one, and when that is full the old one goes.
type cache[V cached] struct {
	half       int
	young, old map[string]V
}

func newCache[V cached](capacity int) cache[V] {
	return cache[V]{half: max(capacity/2, 1), young: make(map[string]V)}
}

func (c *cache[V]) get(key []byte) (V, bool) {
	value, ok := c.young[string(key)]
	if !ok {
		if value, ok = c.old[string(key)]; ok {
			c.put(key, value)
		}
	}
	return value, ok
}

func (c *cache[V]) put(key []byte, value V) {
	delete(c.old, string(key))
	if _, known := c.young[string(key)]; !known && len(c.young) >= c.half {
		c.young, c.old = make(map[string]V), c.young
	}
	c.young[string(key)] = value
}

func (c *cache[V]) reset() { c.young, c.old = make(map[string]V), nil }
