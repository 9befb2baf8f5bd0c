package usage

import (
	"context"
	"time"
)

// A Reader answers questions about the past: the store, or a client of it.
type Reader interface {
	// Services returns every service with data.
	Services(ctx context.Context) ([]Service, error)
	// List returns a service's series that had traffic in [from, to). A zero time is no bound.
	List(ctx context.Context, service string, from, to time.Time) ([]Series, error)
	// Read returns a list of points for each of the query's series.
	Read(ctx context.Context, q Query) ([][]Point, error)
}
