package status

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Recently is how long an event, such as a loss, counts as a fault.
const Recently = time.Minute

// An Event is something bad that is over at once, and stays a trouble for Recently.
// It is safe for concurrent use.
type Event struct {
	at    atomic.Pointer[time.Time]
	count atomic.Int64
}

// Mark notes that it has happened.
func (e *Event) Mark() { e.at.Store(new(time.Now())) }

// Track marks the event if a running count of it has risen.
func (e *Event) Track(count int) {
	if e.count.Swap(int64(count)) < int64(count) {
		e.Mark()
	}
}

// Trouble returns nil unless it has happened lately.
func (e *Event) Trouble(what string) error {
	if at := e.at.Load(); at != nil && time.Since(*at) < Recently {
		return fmt.Errorf("%s (last %v ago)", what, In(time.Since(*at)))
	}
	return nil
}
