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
// The value of a credential or of a quota's key, and any query string, is given as a
// digest, unless a rule spells it out.
//
// A rule for a descriptor should leave out the side that the descriptor does
// not name, because another descriptor of the same request may supply it.
package descriptor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
	Routes        []string `name:"route" group:"Naming" placeholder:"PATTERN" help:"Count the paths that match /users/{id} or 'POST /files/{rest...}' as one procedure. May be repeated."`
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
	// routesByMethod means that a method entry goes to the routes, and is not joined.
	routesByMethod bool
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
	return &Mapper{roles, paths, slices.ContainsFunc(m.Routes, func(route string) bool { return !isPath(strings.TrimSpace(route)) })}, nil
}

// Role returns what key stands for.
func (m *Mapper) Role(key string) Role { return m.roles[key] }

// first returns the index of the entry that fills a role, or -1.
func (m *Mapper) first(role Role, entries []schema.Entry) int {
	return slices.IndexFunc(entries, func(e schema.Entry) bool { return e.Value != "" && m.Role(e.Key) == role })
}

// Service returns the service that a descriptor is about.
func (m *Mapper) Service(domain string, entries []schema.Entry) string {
	if at := m.first(Service, entries); at >= 0 {
		return entries[at].Value
	}
	return domain
}

// Procedure returns what the procedure entry names with nothing joined to it, or "".
func (m *Mapper) Procedure(entries []schema.Entry, secrets Secrets) string {
	at := m.first(Procedure, entries)
	if at < 0 {
		return ""
	}
	e := entries[at]
	if isPath(e.Value) && !schema.IsCredential(e.Key) {
		return m.head(e.Value, entries) // which has no query string
	}
	return secrets.hideIf(schema.IsCredential(e.Key), string(schema.AttributeProcedure), e.Value, m.head(e.Value, entries))
}

func (m *Mapper) head(value string, entries []schema.Entry) string {
	if !isPath(value) {
		return escapeHead(value)
	}
	method := ""
	if at := slices.IndexFunc(entries, isMethod); at >= 0 {
		method = strings.ToUpper(entries[at].Value)
	}
	return valueEscapes.Replace(m.paths.Procedure(nil, method, value))
}

func isPath(value string) bool { return strings.HasPrefix(value, "/") }

func isMethod(e schema.Entry) bool { return e.Key == string(schema.AttributeMethod) }

// Names returns the caller and the procedure that limits know a descriptor by. One that
// it does not give is "".
func (m *Mapper) Names(entries []schema.Entry, secrets Secrets) (caller, procedure string) {
	var filled [Procedure + 1]bool
	var room [schema.MaxProcedureLen]byte
	joined, procedure := room[:0], m.Procedure(entries, secrets)
	for _, e := range entries {
		if role := m.Role(e.Key); role != Joined && !filled[role] {
			filled[role] = e.Value != ""
			if role == Caller {
				caller = secrets.hideIf(secrets.hasCaller(e.Key), string(schema.AttributeCaller), e.Value, e.Value)
			}
			continue
		}
		if m.routesByMethod && procedure != "" && isMethod(e) {
			continue
		}
		key := escapeHead(e.Key)
		joined = append(append(joined, Separator...), key...)
		joined = append(append(joined, '='), secrets.hideIf(secrets.joined || secrets.has(e.Key), key, e.Value, valueEscapes.Replace(e.Value))...)
	}
	if procedure == "" && len(joined) > 0 {
		joined = joined[len(Separator):]
	}
	return caller, procedure + string(joined)
}

// Escapes keep a value from posing as more entries.
var (
	valueEscapes = strings.NewReplacer("%", "%25", Separator, "%7C")
	headEscapes  = strings.NewReplacer("%", "%25", Separator, "%7C", "=", "%3D")
)

// escapeHead is for what can start a name: a key, or a procedure that is no path.
func escapeHead(text string) string {
	text = headEscapes.Replace(text)
	if rest, ok := strings.CutPrefix(text, "/"); ok {
		return "%2F" + rest
	}
	return text
}
