package tour

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// show runs a command to its end. The unseen flags only point it at the
// temporary folder and ports; with the defaults, a reader would not need them.
func (t *tour) show(ctx context.Context, args []string, unseen ...string) error {
	t.say("\n$ grl %s\n", strings.Join(args, " "))
	var stdout, stderr strings.Builder
	if t.grl(ctx, slices.Concat(args, unseen), &stdout, &stderr) != 0 {
		return fmt.Errorf("grl %s %s failed:\n%s", args[0], args[1], strings.TrimSpace(stderr.String()))
	}
	t.say("%s", stdout.String())
	return nil
}

// start runs a command until ctx ends. Once it is ready, start returns the
// addresses of its listeners by name.
func (t *tour) start(ctx context.Context, args []string, unseen ...string) (map[string]string, error) {
	const patience = 30 * time.Second
	t.say("\n$ grl %s &\n", strings.Join(args, " "))
	log := &roleLog{addrs: map[string]string{}}
	t.running.Go(func() {
		t.grl(ctx, slices.Concat(args, unseen, []string{"--log-format", "json"}), io.Discard, log)
		t.abort(fmt.Errorf("grl %s stopped: %s", args[0], log.last))
	})
	waiting, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("grl %s was not ready in %v", args[0], patience))
	defer cancel()
	for {
		select {
		case <-waiting.Done():
			return nil, context.Cause(waiting)
		case <-time.After(50 * time.Millisecond):
		}
		if admin := log.listeners()["admin"]; admin != "" {
			if _, err := get(waiting, admin, "/readyz"); err == nil {
				return log.listeners(), nil
			}
		}
	}
}

// A roleLog learns from a role's log which ports it was given.
type roleLog struct {
	mu    sync.Mutex
	addrs map[string]string
	last  string
}

func (l *roleLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var record struct{ Listener, Addr string }
	if json.Unmarshal(line, &record) == nil && record.Listener != "" {
		l.addrs[record.Listener] = record.Addr
	}
	l.last = strings.TrimSpace(string(line))
	return len(line), nil
}

func (l *roleLog) listeners() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.addrs)
}

func get(ctx context.Context, addr, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", path, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
