package caller

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// workers bounds the requests that one caller has open. Time spent waiting for
// a worker counts as latency.
const workers = 256

func (p Plan) run(decide Decider) ([]Outcome, error) {
	requests := p.schedule()
	keys, stem := make([]string, p.Keys), "caller-"
	if p.Keys == 0 {
		keys, stem = make([]string, len(requests)), fmt.Sprintf("caller-%d-%d-", p.Start.UnixMilli(), p.Index)
	}
	for i := range keys {
		keys[i] = fmt.Sprint(stem, i)
	}
	start := time.Now().Add(time.Until(p.Start)) // on the monotonic clock
	alarm, err := newAlarm()
	if err != nil {
		return nil, err
	}
	defer alarm.Close()

	var released, taken atomic.Int64
	take := func() *Outcome {
		for i := taken.Load(); i < released.Load(); i = taken.Load() {
			if taken.CompareAndSwap(i, i+1) {
				return &requests[i]
			}
		}
		return nil
	}
	wake := make(chan struct{}, 1)
	wakeOne := func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	// A worker wakes one successor, which takes over if it blocks. A goroutine
	// for each request would cost more than some limiters do.
	var open atomic.Int64
	open.Store(int64(len(requests)))
	done := make(chan struct{})
	var group errgroup.Group
	for range workers {
		group.Go(func() (failure error) {
			for range wake {
				r := take()
				if r != nil && taken.Load() < released.Load() {
					wakeOne()
				}
				for ; r != nil; r = take() {
					var err error
					if r.Allowed, err = decide(keys[r.Key]); err != nil {
						failure = err
					}
					r.Took = time.Since(start) - r.Due
					if open.Add(-1) == 0 {
						close(done)
					}
				}
			}
			return failure
		})
	}
	for next := 0; next < len(requests); {
		due := requests[next].Due
		if err := alarm.sleep(due - time.Since(start)); err != nil {
			return nil, err
		}
		for next < len(requests) && requests[next].Due == due {
			next++
		}
		released.Store(int64(next))
		wakeOne()
	}
	if len(requests) > 0 {
		<-done
	}
	close(wake)
	return requests, group.Wait()
}

// An alarm is a kernel timer. time.Sleep wakes up to a millisecond late, which
// is more than the latencies being measured.
type alarm struct {
	*os.File
	fd int
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK)
	return alarm{os.NewFile(uintptr(fd), "alarm"), fd}, err
}

func (a alarm) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expiries [8]byte
	_, err := a.Read(expiries[:])
	return err
}
