package virtual

import (
	"fmt"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

// A Role is a kind of process.
type Role string

// The roles.
const (
	Client     Role = "client"
	Aggregator Role = "aggregator"
	Controller Role = "controller"
)

// A Node is one process.
type Node struct {
	Role Role
	// Place is a zone or, for a controller, a region.
	Place schema.Place
	// Replica counts from 1. Each client is a replica of its own.
	Replica int

	// Reconnected, if set, runs when the node gets NATS back.
	Reconnected func()
	// Stopping, if set, runs just before the node is stopped cleanly.
	Stopping func()

	world  *World
	boot   func()
	server *time.Duration

	index, run   int
	born, skew   time.Duration
	dead, frozen bool
	left         bool
	backlog      []func()
	link
}

// AddNode returns a node that has not booted.
func (w *World) AddNode(role Role, place schema.Place, replica int) *Node {
	n := w.newNode(role, place, replica)
	w.nodes = append(w.nodes, n)
	return n
}

// AddGuest returns a client that is to Leave soon. Nodes does not list it, so
// only faults of the network strike it.
func (w *World) AddGuest(zone schema.Zone) *Node { return w.newNode(Client, schema.Place(zone), 0) }

func (w *World) newNode(role Role, place schema.Place, replica int) *Node {
	n := &Node{Role: role, Place: place, Replica: replica, world: w, index: w.added, born: w.now, boot: func() {}, server: w.server(place)}
	w.added++
	return n
}

// Boot runs f now and at each restart, to give the node a fresh state.
func (n *Node) Boot(f func()) {
	n.boot = f
	f()
}

// ID names this run of the node.
func (n *Node) ID() string { return fmt.Sprintf("%x-%d-%d", n.world.rng.Uint32(), n.index, n.run) }

// Running reports whether the node is neither dead nor frozen.
func (n *Node) Running() bool { return !n.dead && !n.frozen }

// Dead reports whether the node has been killed or stopped, and is not back.
func (n *Node) Dead() bool { return n.dead }

// Now reads the node's own clocks.
func (n *Node) Now() pace.Instant {
	return pace.Instant{Mono: n.world.now - n.born, Wall: n.world.Start.Add(n.world.now + n.skew)}
}

// Nodes returns the nodes of a role within a place. A zero value selects all.
func (w *World) Nodes(role Role, place schema.Place, replica int) []*Node {
	var found []*Node
	for _, n := range w.nodes {
		if (role == "" || n.Role == role) && within(n.Place, place) && (replica == 0 || n.Replica == replica) {
			found = append(found, n)
		}
	}
	return found
}

// Kill stops the node, and returns what starts it again from nothing.
func (n *Node) Kill() (restart func()) {
	n.dead, n.backlog, n.held = true, nil, nil
	return func() {
		if n.dead {
			n.dead, n.born, n.held = false, n.world.now, nil
			n.run++
			n.boot()
		}
	}
}

// Stop is Kill, but first lets a running node send its last messages.
func (n *Node) Stop() (restart func()) {
	if n.Stopping != nil && n.Running() {
		n.Stopping()
	}
	return n.Kill()
}

// Leave stops a guest cleanly and for good.
func (n *Node) Leave() {
	n.Stop()
	n.left = true
}

// Freeze stops the node while its messages queue, and returns what thaws it.
func (n *Node) Freeze() (thaw func()) {
	n.frozen = true
	return func() {
		backlog := n.backlog
		n.frozen, n.backlog = false, nil
		for _, deliver := range backlog {
			deliver()
		}
	}
}

// Skew moves the node's wall clock, and returns what moves it back.
func (n *Node) Skew(by time.Duration) (correct func()) {
	n.skew += by
	return func() { n.skew -= by }
}

func within(inner, outer schema.Place) bool {
	return outer == "" || schema.Places{outer}.Contains(schema.Zone(inner))
}
