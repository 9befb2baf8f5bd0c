package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	maxPage = 8 << 20
	// A connection with this much waiting for it is slow, though the server
	// only cuts it off at its max_pending, 64 MiB by default.
	slowBytes = 4 << 20
	fullDisk  = 0.9
)

// A monitor is the root of one server's monitoring pages.
type monitor struct{ *url.URL }

func parseMonitors(addresses []string) (monitors []monitor, err error) {
	for i, address := range addresses {
		address = strings.TrimSpace(address)
		if address == "" {
			continue
		}
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		u, err := url.Parse(address)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			// The address is not quoted, since it may hold a password.
			return nil, fmt.Errorf("monitor %d: want the URL of a NATS server's monitoring pages, such as http://127.0.0.1:8222", i+1)
		}
		u.Path, u.RawQuery = strings.TrimSuffix(u.Path, "/varz"), ""
		monitors = append(monitors, monitor{u})
	}
	return monitors, nil
}

func (m monitor) String() string {
	public := *m.URL
	public.User = nil
	return public.String()
}

// The parts of /varz, /connz and /healthz that matter here.
type (
	varz struct {
		Name          string `json:"server_name"`
		Version       string `json:"version"`
		Connections   int    `json:"connections"`
		SlowConsumers int64  `json:"slow_consumers"`
		JetStream     struct {
			Config *struct {
				MaxStorage int64 `json:"max_storage"`
			} `json:"config"`
			Stats struct {
				Storage int64 `json:"storage"`
			} `json:"stats"`
		} `json:"jetstream"`
	}
	connz struct {
		Now         time.Time    `json:"now"`
		Connections []connection `json:"connections"`
	}
	connection struct {
		Name    string    `json:"name"`
		IP      string    `json:"ip"`
		Pending int64     `json:"pending_bytes"`
		Reason  string    `json:"reason"`
		Stop    time.Time `json:"stop"`
	}
	healthz struct {
		Error string `json:"error"`
	}
)

type serverState struct {
	monitor       string
	err           error
	before, after varz
	open, closed  connz
	health        healthz
}

// read looks twice, since the server counts slow consumers from its start.
func (m monitor) read(ctx context.Context, between <-chan struct{}) serverState {
	s := serverState{monitor: m.String()}
	if s.err = m.get(ctx, "varz", "", &s.before); s.err == nil && s.before.Name == "" {
		s.err = errors.New("/varz is not a NATS server's")
	}
	if s.err != nil {
		return s
	}
	<-between
	s.err = cmp.Or(
		m.get(ctx, "varz", "", &s.after),
		m.get(ctx, "connz", "sort=pending&limit=32", &s.open),
		m.get(ctx, "connz", "state=closed&sort=stop&limit=1024", &s.closed),
		m.get(ctx, "healthz", "", &s.health),
	)
	return s
}

func (m monitor) get(ctx context.Context, page, query string, into any) error {
	u := m.JoinPath(page)
	u.RawQuery = query
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // without the URL
	}
	defer resp.Body.Close()
	// An unwell server explains itself in the body of /healthz.
	if resp.StatusCode != http.StatusOK && page != "healthz" {
		return fmt.Errorf("/%s answered %s", page, resp.Status)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxPage)).Decode(into); err != nil {
		return fmt.Errorf("/%s is not a NATS server's: %w", page, err)
	}
	return nil
}

func (o *observations) diagnoseServers(s *Status) {
	if len(o.servers) == 0 {
		s.note("no NATS monitoring address was given, so the servers' slow consumers and disks were not checked")
	}
	for _, state := range o.servers {
		if state.err != nil {
			const unread = "NATS monitoring at %s cannot be read: %v"
			if o.cfg.MonitorsGuessed {
				s.note(unread, state.monitor, state.err)
			} else {
				s.problem(natsUnwell, unread, state.monitor, state.err)
			}
			continue
		}
		v := state.after
		server := Server{
			Monitor: state.monitor, Name: v.Name, Version: v.Version,
			Connections: v.Connections, SlowConsumers: v.SlowConsumers, Slow: state.slow(),
		}
		if len(server.Slow) > 0 {
			s.problem(natsUnwell, "NATS at %s has slow consumers: %s", state.monitor, some(server.Slow))
		}
		if js := v.JetStream; js.Config != nil {
			server.JetStream = &Storage{Used: js.Stats.Storage, Limit: js.Config.MaxStorage}
			if used := float64(js.Stats.Storage) / float64(js.Config.MaxStorage); used >= fullDisk {
				s.problem(natsUnwell, "NATS at %s has used %.0f%% of its JetStream storage", state.monitor, 100*used)
			}
		}
		if state.health.Error != "" {
			s.problem(natsUnwell, "NATS at %s is unwell: %s", state.monitor, state.health.Error)
		}
		s.Servers = append(s.Servers, server)
	}
}

func (s *serverState) slow() []string {
	slow := []string{}
	name := func(c connection) string { return cmp.Or(c.Name, "a connection") + " at " + c.IP }
	for _, c := range s.open.Connections {
		if c.Pending >= slowBytes {
			slow = append(slow, fmt.Sprintf("%s (%d MiB behind)", name(c), c.Pending>>20))
		}
	}
	for _, c := range s.closed.Connections {
		if strings.HasPrefix(c.Reason, "Slow Consumer") && s.closed.Now.Sub(c.Stop) < Recently {
			slow = append(slow, name(c)+" (cut off)")
		}
	}
	if len(slow) == 0 && s.after.SlowConsumers > s.before.SlowConsumers {
		slow = append(slow, "a route, gateway or leaf node (see the server's log)")
	}
	slices.Sort(slow)
	return slices.Compact(slow)
}
