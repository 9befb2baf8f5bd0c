package virtual

import "time"

// A link is a node's connection to NATS. The zero value is healthy.
type link struct {
	loss    float64
	delay   time.Duration
	stalled bool
	held    []func()
}

// hold keeps a message, in either direction, until a stall ends.
func (l *link) hold(resume func()) { l.held = append(l.held, resume) }

// Stall blocks the node's connection while the node runs on, and returns what
// lets everything through at once.
func (n *Node) Stall() (release func()) {
	n.stalled = true
	return func() {
		held := n.held
		n.stalled, n.held = false, nil
		for _, resume := range held {
			resume()
		}
	}
}

// Lose drops a further share of the messages to the node, and returns what ends that.
func (n *Node) Lose(share float64) (mend func()) {
	n.loss += share
	return func() { n.loss -= share }
}

// Delay slows the messages to the node, and returns what ends that.
func (n *Node) Delay(by time.Duration) (mend func()) {
	n.delay += by
	return func() { n.delay -= by }
}
