package virtual

import "slices"

// An Audience is the nodes that hear the same messages, each with a state of its
// own. The zero value is empty.
type Audience[T any] struct {
	nodes  []*Node
	states []T
}

// Add makes n hear what is published from now on, until it leaves.
func (a *Audience[T]) Add(n *Node, state T) {
	a.nodes, a.states = append(a.nodes, n), append(a.states, state)
}

// Publish delivers one message to each member that it can reach.
func (a *Audience[T]) Publish(from *Node, deliver func(T)) {
	if slices.ContainsFunc(a.nodes, func(n *Node) bool { return n.left }) {
		// A copy, because messages on their way still index the old list.
		var staying Audience[T]
		for i, n := range a.nodes {
			if !n.left {
				staying.Add(n, a.states[i])
			}
		}
		*a = staying
	}
	states := a.states
	from.world.Publish(from, a.nodes, func(i int) { deliver(states[i]) })
}
