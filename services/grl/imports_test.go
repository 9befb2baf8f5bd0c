package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/grl/grl/"

// A ban keeps some packages from compiling others, directly or not. Tests may
// import what they like. Each name covers the packages below it.
type ban struct {
	from, except []string
	banned       []string
	reason       string
}

var (
	natsServer = []string{"github.com/nats-io/nats-server"}
	kafkaGo    = []string{"github.com/segmentio/kafka-go", "github.com/twmb/franz-go"}
	sqlite     = []string{"modernc.org/sqlite"}
	wiring     = []string{"go.uber.org/fx", "go.uber.org/dig"}
)

var bans = []ban{
	{
		from:   []string{"schema"},
		banned: []string{"streams", "enforcement", "services", "loadtest", "github.com/nats-io"},
		reason: "every layer shares the schema, so it depends on none, and on no transport",
	},
	{
		from:   []string{"streams"},
		banned: []string{"enforcement", "services", "loadtest"},
		reason: "a tool that reads a stream needs neither end of it",
	},
	{
		from:   []string{"enforcement"},
		banned: []string{"services", "loadtest"},
		reason: "a service that embeds the limiter must not link the control plane; rules reach it in the broadcast",
	},
	{
		from:   []string{"schema", "streams", "enforcement"},
		except: []string{"streams/embedded", "streams/natstest", "streams/kafka", "enforcement/pointtest"},
		banned: slices.Concat(natsServer, kafkaGo, sqlite),
		reason: "other programs import these, and must not compile a server or a database for it",
	},
	{
		from:   []string{"schema", "streams", "enforcement"},
		except: []string{"enforcement/grlfx"},
		banned: wiring,
		reason: "only a program that asks for the fx module compiles fx",
	},
	{
		from:   []string{"schema", "streams", "enforcement"},
		except: []string{"enforcement/grlgrpc", "enforcement/throttler/throttlegrpc"},
		banned: []string{"google.golang.org/grpc"},
		reason: "only a program that asks for interceptors compiles gRPC",
	},
	{
		from:   []string{"services"},
		except: []string{"services/grl", "services/internal/whatif"},
		banned: []string{"loadtest"},
		reason: "the simulator runs the roles' own cores, so no role can import it back; the binary hands it whatif as a function",
	},
	{
		from:   []string{"services", "loadtest"},
		except: []string{"services/grl", "services/internal/app"},
		banned: wiring,
		reason: "a role's constructor must work in a test or a simulation, without fx",
	},
	{
		from:   []string{"services/grl"},
		banned: []string{"streams/natstest", "streams/polltest", "services/internal/apptest", "github.com/twmb/franz-go/pkg/kfake"},
		reason: "test support stays out of the binary",
	},
}

func TestImportRules(t *testing.T) {
	packages := listPackages(t)
	for _, b := range bans {
		checked := 0
		for pkg, deps := range packages {
			if !under(pkg, b.from) || under(pkg, b.except) {
				continue
			}
			checked++
			if i := slices.IndexFunc(deps, func(dep string) bool { return under(dep, b.banned) }); i >= 0 {
				t.Errorf("%s compiles %s: %s", pkg, deps[i], b.reason)
			}
		}
		if checked == 0 {
			t.Errorf("no package is under %v", b.from)
		}
	}
	for _, role := range internalRoles {
		if packages["services/internal/"+role] == nil {
			t.Errorf("the role %s has moved", role)
		}
	}
	for pkg, deps := range packages {
		for _, dep := range deps {
			if a, b := roleOf(pkg), roleOf(dep); a != "" && b != "" && a != b && !previews(dep, deps) {
				t.Errorf("%s compiles %s: roles meet through streams or a small interface, so that each runs alone", pkg, dep)
			}
		}
	}
}

// internalRoles are the folders of services/internal that are roles. The rest are shared.
var internalRoles = []string{"archiver", "configurator", "console", "gateway", "proxy", "rulefiles"}

// roleOf returns the name of the role that pkg belongs to, if any.
func roleOf(pkg string) string {
	switch path := strings.Split(pkg, "/"); {
	case path[0] != "services" || path[1] == "grl":
		return ""
	case path[1] != "internal":
		return path[1]
	case slices.Contains(internalRoles, path[2]):
		return path[2]
	}
	return ""
}

// previews reports whether dep is the controller, compiled for ruleops, which
// predicts a change's drops by the controller's own allocation.
func previews(dep string, deps []string) bool {
	return dep == "services/controller" && slices.Contains(deps, "services/internal/ruleops")
}

func under(pkg string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

// listPackages maps each of our packages to all that it compiles. Our own are
// named without the module's path.
func listPackages(t *testing.T) map[string][]string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-buildvcs=false", "-json=ImportPath,Dir,Deps", "../../...")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
		var pkg struct {
			ImportPath, Dir string
			Deps            []string
		}
		if err := dec.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		// go test caches a pass until a file or folder that the test itself read changes.
		if _, err := os.ReadDir(pkg.Dir); err != nil {
			t.Fatal(err)
		}
		for i, dep := range pkg.Deps {
			pkg.Deps[i] = strings.TrimPrefix(dep, module)
		}
		packages[strings.TrimPrefix(pkg.ImportPath, module)] = pkg.Deps
	}
	return packages
}
