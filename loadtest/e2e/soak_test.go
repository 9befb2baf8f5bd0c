//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

var soakFor = flag.Duration("soak", 0, "how long TestSoak judges, once tables have filled; without this it does not run")

const (
	// The last table to fill is the console's: it has five minutes of each
	// service, which a client reports until ten minutes after its last request.
	soakSettles = 16 * time.Minute
	// An idle process collects garbage every two minutes, and each third needs a reading.
	shortestSoak = 6 * time.Minute
	sampleEvery  = 10 * time.Second
)

// A gauge is flat if it grows by no more than a share and a little more.
type gauge struct {
	title, metric string
	unit          float64
	share, more   float64
}

var gauges = []gauge{
	{"goroutines", "go_goroutines", 1, 0, 3},
	{"live heap, MiB", "go_gc_heap_live_bytes", 1 << 20, 0.05, 0.25},
	{"resident, MiB", "process_resident_memory_bytes", 1 << 20, 0.10, 2},
	{"open files", "process_open_fds", 1, 0, 3},
}

// A watched process has a reading of every gauge for each sampleEvery.
type watched struct {
	name string
	*process
	readings map[gauge][]float64
}

func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("task soak runs this")
	}
	if *soakFor < shortestSoak {
		t.Fatalf("a soak of %v is too short to judge: give it %v or more", *soakFor, shortestSoak)
	}
	c := newChurn(t)
	var all []watched
	watch := func(name string, p *process) {
		p.waitReady()
		all = append(all, watched{name, p, map[gauge][]float64{}})
	}
	watch("standalone", c.standalone)
	watch("aggregator", c.aggregator("us/a", 0, 1))
	watch("controller", c.controller("us"))
	watch("proxy", c.proxy.process)
	watch("gateway", c.gateway)
	watch("limiters", thisProcess(t))

	began := time.Now()
	unsettled := 0
	for taken := 1; time.Since(began) < soakSettles+*soakFor; taken++ {
		if c.run(sampleEvery); time.Since(began) < soakSettles {
			unsettled = taken
		}
		for _, w := range all {
			for _, g := range gauges {
				w.readings[g] = append(w.readings[g], w.metric(g.metric, nil)/g.unit)
			}
		}
		if taken%int(time.Minute/sampleEvery) == 0 {
			t.Log(progress(time.Since(began), all))
		}
	}
	c.check()
	judgeSoak(t, all, unsettled, time.Since(began))
}

// thisProcess is where the limiters come and go, so it shows what Close leaves behind.
func thisProcess(t *testing.T) *process {
	reg := prometheus.NewRegistry()
	reg.MustRegister(
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsGC)),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	server := httptest.NewServer(promhttp.HandlerFor(reg, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return &process{t: t, program: os.Args[0], admin: server.Listener.Addr().String()}
}

func progress(elapsed time.Duration, all []watched) string {
	line := elapsed.Round(time.Minute).String()
	for _, w := range all {
		last := func(g gauge) float64 { return w.readings[g][len(w.readings[g])-1] }
		line += fmt.Sprintf("  %s %.0f, %.1f MiB", w.name, last(gauges[0]), last(gauges[1]))
	}
	return line
}

// judgeSoak compares the first and the last third of the time after settling.
// It takes the lowest reading of each: a leak lifts that, and passing work does not.
func judgeSoak(t *testing.T, all []watched, unsettled int, elapsed time.Duration) {
	table := tabwriter.NewWriter(t.Output(), 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprint(table, "process")
	for _, g := range gauges {
		fmt.Fprint(table, "\t", g.title)
	}
	fmt.Fprintln(table, "\tshare of a core")
	for _, w := range all {
		fmt.Fprint(table, w.name)
		for _, g := range gauges {
			settled := w.readings[g][unsettled:]
			third := len(settled) / 3
			early, late := slices.Min(settled[:third]), slices.Min(settled[len(settled)-third:])
			fmt.Fprintf(table, "\t%.4g to %.4g", early, late)
			if bound := early*(1+g.share) + g.more; late > bound {
				t.Errorf("%s: %s grew from %.4g to %.4g, past %.4g: %.4g", w.name, g.title, early, late, bound, settled)
			}
		}
		fmt.Fprintf(table, "\t%.1f%%\n", 100*w.metric("process_cpu_seconds_total", nil)/elapsed.Seconds())
	}
}
