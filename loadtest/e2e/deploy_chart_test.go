//go:build e2e

package e2e

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A manifest has the fields that the tests read, of any kind of object.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas int
		Strategy struct {
			RollingUpdate struct {
				MaxUnavailable *int `yaml:"maxUnavailable"`
			} `yaml:"rollingUpdate"`
		}
		Template struct{ Spec podSpec }
		Claims   []struct{ Metadata struct{ Name string } } `yaml:"volumeClaimTemplates"`
		Ports    []struct{ Port string }
		Ingress  []struct {
			From  []yaml.Node
			Ports []struct{ Port string }
		}
	}
}

type podSpec struct {
	Sidecars   []container `yaml:"initContainers"`
	Containers []container
	Volumes    []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Secret    struct {
			Name  string `yaml:"secretName"`
			Items []struct{ Key, Path string }
		}
	}
}

type container struct {
	Image string
	Args  []string
	Env   []struct {
		Name, Value string
		From        struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// A chart is what helm template prints, by kind and name, as in Service/grl-web.
type chart map[string]manifest

func helmTemplate(t *testing.T, flags ...string) []string {
	return append([]string{"template", "grl", deployed(t, "helm/grl"), "--values", deployed(t, "helm/grl/ci/full-values.yaml")}, flags...)
}

func renderChart(t *testing.T, flags ...string) chart {
	t.Helper()
	objects := chart{}
	documents := yaml.NewDecoder(strings.NewReader(output(t, command(t, "helm", helmTemplate(t, flags...)...))))
	for {
		var m manifest
		err := documents.Decode(&m)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		objects[m.Kind+"/"+m.Metadata.Name] = m
	}
}

func TestTheChartRefusesUnsafeValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"image=":                                "set image",
		"nats.passwordSecret=,nats.certSecret=": "whoever can write to NATS",
		"nats.credsSecret=creds":                "not both",
		"nats.url=tls://user:secret@nats":       "/nats/url",
		"kafka.brokers=,history.replicas=2":     "needs kafka.brokers",
		"zones[1].name=a":                       "zone a is listed twice",
		"controller.replica=3":                  "'replica' not allowed",

		`nats.caSecret=,nats.certSecret=,nats.url=tls://one\,nats://two`: "in the clear",
	} {
		out, err := command(t, "helm", helmTemplate(t, "--set", values)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("--set %s: error %v, want %q in\n%.500s", values, err, want, out)
		}
	}
}

func TestTheChartGuardsEveryWorkload(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, "--set-json", "networkPolicy.from=[]")
	var public []string
	for _, m := range objects {
		name := m.Metadata.Name
		for _, rule := range m.Spec.Ingress {
			for _, port := range rule.Ports {
				if len(rule.From) == 0 {
					public = append(public, name+":"+port.Port)
				}
			}
		}
		if len(m.Spec.Template.Spec.Containers) == 0 {
			continue
		}
		if _, ok := objects["NetworkPolicy/"+name]; !ok {
			t.Errorf("%s has no network policy", name)
		}
		if _, ok := objects["PodDisruptionBudget/"+name]; ok != (m.Spec.Replicas > 1) {
			t.Errorf("%s has %d replicas, and a disruption budget: %v", name, m.Spec.Replicas, ok)
		}
		if most := m.Spec.Strategy.RollingUpdate.MaxUnavailable; m.Kind == "Deployment" && (most == nil || *most != 0) {
			t.Errorf("an update of %s may stop a replica before its successor is ready", name)
		}
	}
	if want := []string{"grl-web:8081"}; !slices.Equal(public, want) {
		t.Errorf("open to everyone: %v, want %v", public, want)
	}
}
