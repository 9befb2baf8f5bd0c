// Package descriptor turns Envoy's descriptors into the names that rules use.
// The gateway and the importer of Envoy's limits share it, so that an imported
// rule matches what the gateway counts.
//
// Entries that name neither the service, the caller nor the procedure join the
// procedure in their order, as key=value with | between:
//
//	caller: eats, procedure: /geocode       eats  /geocode
//	remote_address: 10.0.0.7                      remote_address=10.0.0.7
//	procedure: /geocode, plan: free               /geocode|plan=free
//
// A rule for a descriptor should leave out the side that the descriptor does
// not name, because another descriptor of the same request may supply it.
package descriptor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
)

// Separator stands between the entries of a joined procedure.
const Separator = "|"

// A Mapping says which keys carry which names. The zero value is the default.
// Commands embed it as flags.
type Mapping struct {
	ServiceKeys   []string `name:"service-key" group:"Naming" placeholder:"KEY" help:"Descriptor key whose value is the service, in place of the domain."`
	CallerKeys    []string `name:"caller-key" group:"Naming" placeholder:"KEY" help:"Descriptor key whose value is the caller, in place of caller."`
	ProcedureKeys []string `name:"procedure-key" group:"Naming" placeholder:"KEY" help:"Descriptor key whose value is the procedure, in place of procedure."`
	Routes        []string `name:"route" group:"Naming" placeholder:"PATTERN" help:"Count the paths that match /users/{id} or /files/{rest...} as one procedure. May be repeated."`
}

// A Role is what a key stands for.
type Role int

// The roles. Only a descriptor's first entry in a role fills it; later ones are joined.
const (
	Joined Role = iota
	Service
	Caller
	Procedure
)

// A Mapper applies a Mapping. It is safe for concurrent use.
type Mapper struct {
	roles map[string]Role
	paths *httprpc.Namer
}

// New checks m and reports all its problems together.
func New(m Mapping) (*Mapper, error) {
	paths, err := httprpc.NewNamer(httprpc.Naming{Routes: m.Routes})
	roles := map[string]Role{}
	assign := func(role Role, keys []string, otherwise ...string) {
		if len(keys) == 0 {
			keys = otherwise
		}
		for _, key := range keys {
			if key = strings.TrimSpace(key); key == "" {
				err = errors.Join(err, errors.New("a descriptor key cannot be empty"))
			} else if was, taken := roles[key]; taken && was != role {
				err = errors.Join(err, fmt.Errorf("descriptor key %q can name only one of service, caller and procedure", key))
			}
			roles[key] = role
		}
	}
	assign(Service, m.ServiceKeys)
	assign(Caller, m.CallerKeys, "caller")
	assign(Procedure, m.ProcedureKeys, "procedure")
	if err != nil {
		return nil, err
	}
	return &Mapper{roles, paths}, nil
}

// Role returns what key stands for.
func (m *Mapper) Role(key string) Role { return m.roles[key] }

// An Entry is one key and value of a descriptor.
type Entry struct{ Key, Value string }

// Bucket names a descriptor. A caller or procedure that it does not give is "".
func (m *Mapper) Bucket(domain string, entries []Entry) schema.Bucket {
	var names [Procedure + 1]string
	var room [schema.MaxProcedureLen]byte
	joined := room[:0]
	for _, e := range entries {
		if role := m.Role(e.Key); role != Joined && names[role] == "" {
			names[role] = e.Value
			continue
		}
		joined = append(append(joined, Separator...), escapeHead(e.Key)...)
		joined = append(append(joined, '='), valueEscapes.Replace(e.Value)...)
	}
	procedure := m.procedure(names[Procedure])
	if len(joined) > 0 {
		if procedure == "" {
			joined = joined[len(Separator):]
		}
		procedure = shorten(procedure + string(joined))
	}
	return schema.Bucket{Service: cmp.Or(names[Service], domain), Caller: names[Caller], Procedure: procedure}
}

// Escapes keep a value from posing as more entries.
var (
	valueEscapes = strings.NewReplacer("%", "%25", Separator, "%7C")
	headEscapes  = strings.NewReplacer("%", "%25", Separator, "%7C", "=", "%3D")
)

func (m *Mapper) procedure(value string) string {
	if strings.HasPrefix(value, "/") {
		return valueEscapes.Replace(m.paths.Procedure(nil, "", value))
	}
	return escapeHead(value)
}

// escapeHead is for what can start a name: a key, or a procedure that is no path.
func escapeHead(text string) string {
	text = headEscapes.Replace(text)
	if rest, ok := strings.CutPrefix(text, "/"); ok {
		return "%2F" + rest
	}
	return text
}

// shorten ends a long name with its hash. Merely cut, tokens that start alike
// would share one budget.
func shorten(name string) string {
	if len(name) <= schema.MaxProcedureLen {
		return name
	}
	hash := fmt.Sprintf("#%016x", xxhash.Sum64String(name))
	// Removing a stray byte could bring a slash to the front, to pose as a path.
	return strings.ToValidUTF8(name[:schema.MaxProcedureLen-len(hash)], "?") + hash
}

// NamesProcedure reports whether one of the entries is the procedure itself.
func (m *Mapper) NamesProcedure(entries []Entry) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return m.Role(e.Key) == Procedure })
}
