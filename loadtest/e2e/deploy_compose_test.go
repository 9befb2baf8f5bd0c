//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/grl/grl/streams/polltest"
)

type composeService struct {
	Build       *struct{ Context, Dockerfile string }
	Command     []string
	Environment map[string]string
	NetworkMode string `json:"network_mode"`
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
		Target int
	}

	box sandbox
}

func readCompose(t *testing.T) map[string]*composeService {
	t.Helper()
	var project struct{ Services map[string]*composeService }
	config := output(t, command(t, "docker-compose", "--file", deployed(t, "compose/compose.yaml"), "config", "--format", "json"))
	must(t, json.Unmarshal([]byte(config), &project))
	network := newNetwork(t)
	for name, s := range project.Services {
		s.box = sandbox{network, cmp.Or(strings.TrimPrefix(s.NetworkMode, "service:"), name), map[string]string{}}
		for _, v := range s.Volumes {
			if v.Type == "volume" {
				v.Source = t.TempDir()
			}
			_, err := os.Stat(v.Source) // Docker would mount an empty folder.
			must(t, err)
			s.box.mounts[v.Target] = v.Source
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes port %d beyond loopback", name, port.Target)
			}
		}
		if s.Build != nil {
			_, err := os.Stat(filepath.Join(s.Build.Context, s.Build.Dockerfile))
			must(t, err)
		}
	}
	return project.Services
}

func (s *composeService) start(admin string) *process {
	s.box.t.Helper()
	var env []string
	for name, value := range s.Environment {
		env = append(env, name+"="+value)
	}
	return s.box.start(binary, admin, env, s.Command)
}

// startNATS adds the addresses that the server would take by default, and waits
// for its health check.
func (s *composeService) startNATS(program string) {
	s.box.t.Helper()
	_, port, _ := net.SplitHostPort(s.box.addr("nats", "4222"))
	args := append([]string{"--addr=127.0.0.1", "--port=" + port}, s.Command...)
	for i, arg := range args {
		if inside, ok := strings.CutPrefix(arg, "--http_port="); ok {
			_, port, _ := net.SplitHostPort(s.box.addr("nats", inside))
			args[i] = "--http_port=" + port
		}
	}
	check := s.box.rewrite(s.Healthcheck.Test[len(s.Healthcheck.Test)-1])
	admin, path, _ := strings.Cut(strings.TrimPrefix(check, "http://"), "/")
	s.box.start(program, admin, nil, args).waitFor("/" + path)
}

// startKafka turns variables into properties, as Apache's image does.
func (s *composeService) startKafka() {
	t := s.box.t
	t.Helper()
	var properties strings.Builder
	for name, value := range s.Environment {
		if name != "KAFKA_HEAP_OPTS" {
			key := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, "KAFKA_"), "_", "."))
			fmt.Fprintln(&properties, s.box.rewrite(key+"="+value))
		}
	}
	dir := t.TempDir()
	b := &broker{t: t, jars: deployed(t, "../.tools/kafka/*"), config: filepath.Join(dir, "server.properties"), log: "System.err"}
	writeFile(t, b.config, properties.String())
	output(t, b.java("kafka.tools.StorageTool", "format", "--cluster-id", "Z3JsLWxvb3BiYWNrLWRldg", "--config", b.config))
	startProgram(t, "java", "", b.java("kafka.Kafka", b.config).Args[1:]...)
}

// scrapeTargets returns the port on which Prometheus looks for each service.
func scrapeTargets(t *testing.T) map[string]string {
	t.Helper()
	var config struct {
		Jobs []struct {
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	text, err := os.ReadFile(deployed(t, "prometheus/prometheus.yaml"))
	must(t, err)
	must(t, yaml.Unmarshal(text, &config))
	ports := map[string]string{}
	for _, job := range config.Jobs {
		host, port, _ := strings.Cut(job.Static[0].Targets[0], ":")
		ports[host] = port
	}
	return ports
}

func playCompose(t *testing.T, natsServer string) {
	services := readCompose(t)
	services["kafka"].startKafka()
	services["nats"].startNATS(natsServer)
	serveSample(t, services["sample"].box.addr("sample", strings.TrimPrefix(services["sample"].Command[0], "--port=")))

	once := []string{"rules", "load-shop", "load-batch"}
	scraped, roles := scrapeTargets(t), map[string]*process{}
	for name, s := range services {
		if s.Build == nil || slices.Contains(once, name) {
			continue
		}
		if scraped[name] == "" {
			t.Fatalf("Prometheus does not scrape %s", name)
		}
		roles[name] = s.start(s.box.addr(name, scraped[name]))
	}
	services["rules"].start("").waitSuccess()
	for name, p := range roles {
		if name != "archiver" { // Kafka is slow to start, and the limit needs none of it.
			p.waitReady()
		}
		p.waitFor("/metrics")
		p.metric("grl_build_info", nil)
		for _, port := range services[name].Ports {
			conn, err := net.Dial("tcp", services[name].box.addr(name, fmt.Sprint(port.Target)))
			must(t, err)
			must(t, conn.Close())
		}
	}
	services["load-shop"].start("")
	services["load-batch"].start("")

	count := func(caller, outcome string) float64 {
		return roles["proxy"].metric("grl_requests_total", labels{"caller": caller, "outcome": outcome})
	}
	polltest.Within(t, patience, func() error {
		page, err := roles["proxy"].get("/metrics")
		must(t, err)
		if !strings.Contains(string(page), "grl_requests_total") || count("batch", "dropped") < 100 {
			return errors.New("the proxy drops too little")
		}
		return nil
	})
	const limit, window = 300, 5 * time.Second
	began, before := time.Now(), count("batch", "admitted")
	time.Sleep(window)
	got := (count("batch", "admitted") - before) / time.Since(began).Seconds()
	t.Logf("batch: admitted %.1f/s against %d", got, limit)
	if !about(got, limit) {
		t.Errorf("want batch within %.0f%% of its limit", 100*tolerance)
	}
	if count("shop", "shadow_dropped") == 0 {
		t.Error("the shadow rule would drop nothing")
	}
	roles["archiver"].waitReady()
	roles["history"].waitRisen("grl_history_records_total")
}
