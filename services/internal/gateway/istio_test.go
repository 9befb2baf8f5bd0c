package gateway_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	istio "istio.io/api/networking/v1alpha3"
)

func TestTheIstioExampleFitsItsSchemas(t *testing.T) {
	text, err := os.ReadFile("../../../deploy/istio/envoyfilter.yaml")
	if err != nil {
		t.Fatal(err)
	}
	limit, host, err := readEnvoyFilter(string(text))
	if err != nil {
		t.Fatal(err)
	}
	if limit.GetDomain() == "" || limit.GetFailureModeDeny() || len(host.GetRateLimits()) != 1 {
		t.Errorf("want a filter that fails open, and one descriptor; got %v and %v", limit, host)
	}

	// The check must be able to fail: in Istio's fields, in Envoy's, and in Envoy's constraints.
	for right, wrong := range map[string]string{
		"workloadSelector": "selector", "INSERT_BEFORE": "PREPEND", "failure_mode_deny": "fail_closed",
		"domain: maps": `domain: ""`, "descriptor_key: caller": `descriptor_key: ""`,
	} {
		if _, _, err := readEnvoyFilter(strings.Replace(string(text), right, wrong, 1)); err == nil {
			t.Errorf("%s passes for %s", wrong, right)
		}
	}
}

// readEnvoyFilter refuses unknown fields, and checks the patches as Envoy would.
func readEnvoyFilter(text string) (*ratelimit.RateLimit, *route.VirtualHost, error) {
	var resource struct{ Spec any }
	if err := yaml.Unmarshal([]byte(text), &resource); err != nil {
		return nil, nil, err
	}
	var spec istio.EnvoyFilter
	if err := throughJSON(resource.Spec, &spec); err != nil {
		return nil, nil, err
	}
	filter, limit, host := new(hcm.HttpFilter), new(ratelimit.RateLimit), new(route.VirtualHost)
	targets := map[istio.EnvoyFilter_ApplyTo]proto.Message{istio.EnvoyFilter_HTTP_FILTER: filter, istio.EnvoyFilter_VIRTUAL_HOST: host}
	for _, p := range spec.GetConfigPatches() {
		if err := throughJSON(p.GetPatch().GetValue(), targets[p.GetApplyTo()]); err != nil {
			return nil, nil, err
		}
	}
	if err := filter.GetTypedConfig().UnmarshalTo(limit); err != nil {
		return nil, nil, err
	}
	// These come from the host that the patch is merged into.
	host.Name, host.Domains = "inbound", []string{"*"}
	return limit, host, errors.Join(filter.ValidateAll(), limit.ValidateAll(), host.ValidateAll())
}

func throughJSON(from any, to proto.Message) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return protojson.Unmarshal(text, to)
}
