package placer

type reached struct {
	node   int
	weight float64
}

// queue is a binary heap, lightest first. It holds values, unlike minheap, since a placement spends its time here.
type queue []reached

func (q queue) push(r reached) queue {
	i := len(q)
	q = append(q, r)
	for ; i > 0 && r.weight < q[(i-1)/2].weight; i = (i - 1) / 2 {
		q[i] = q[(i-1)/2]
	}
	q[i] = r
	return q
}

func (q queue) pop() (reached, queue) {
	first, size := q[0], len(q)-1
	last, i := q[size], 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && q[child+1].weight < q[child].weight {
			child++
		}
		if last.weight <= q[child].weight {
			break
		}
		q[i] = q[child]
	}
	q[i] = last
	return first, q[:size]
}
