package httprpc

import (
	"net/http"
	"strings"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/spell"
)

// A Request is what attributes are read from.
type Request struct {
	// Method and Target are as in the request line.
	Method, Host, Target string
	// Peer is the other end of the connection, with or without a port. It is "" on
	// the calling side.
	Peer   string
	Header http.Header
}

// ambiguous is the one key of all requests that leave it unclear which is theirs.
const ambiguous = "\x00ambiguous"

// gather sets apart the attributes for which servers could take different values.
func (n *Namer) gather(needs map[string]bool, r Request) (settled enforcement.Attributes, disputed map[string][]string) {
	settled = make(enforcement.Attributes, len(needs))
	for name := range needs {
		switch values := n.values(name, r); {
		case len(values) == 0:
		case allEqual(values):
			settled[name] = values[0]
		case disputed == nil:
			disputed = map[string][]string{name: values}
		default:
			disputed[name] = values
		}
	}
	return settled, disputed
}

func allEqual(values []string) bool {
	for _, v := range values {
		if v != values[0] {
			return false
		}
	}
	return true
}

// values returns all that a common server could take an attribute to be, with ""
// for one that would not find it.
func (n *Namer) values(attribute string, r Request) []string {
	switch schema.Attribute(attribute) {
	case schema.AttributeMethod:
		return []string{r.Method}
	case schema.AttributeHost, "header.host":
		return []string{r.Host}
	case schema.AttributePath:
		path, _, _ := strings.Cut(spell.OriginForm(r.Target), "?")
		if !strings.HasPrefix(path, "/") {
			path = "/" + path
		}
		return []string{path} // quotas clean it
	case schema.AttributeAddress:
		return []string{n.address(r)}
	}
	if name, ok := strings.CutPrefix(attribute, "header."); ok {
		return headerValues(r.Header, name)
	}
	if name, ok := strings.CutPrefix(attribute, "query."); ok {
		_, query, _ := strings.Cut(r.Target, "?")
		return queryValues(query, name)
	}
	return nil
}

// headerValues also finds X_Api_Key for x-api-key, as servers in the line of CGI do.
func headerValues(h http.Header, name string) []string {
	var exact, alike []string
	for key, lines := range h {
		if len(key) != len(name) || !strings.EqualFold(cgiName.Replace(key), cgiName.Replace(name)) {
			continue
		}
		list := &alike
		if strings.EqualFold(key, name) {
			list = &exact
		}
		for _, line := range lines {
			*list = append(*list, spell.Header(name, line))
		}
	}
	switch {
	case len(alike) == 0:
		return exact
	case len(exact) == 0:
		return append([]string{""}, alike...)
	case allEqual(append(alike, exact[0])):
		return exact
	}
	// An edge that sets the header lets its look-alikes through. Believed, they
	// would let a client spend another's quota.
	return append(exact, ambiguous)
}

var cgiName = strings.NewReplacer("_", "-", ".", "-")

// queryValues also finds what only some servers do: the name in another case or
// as PHP respells it, and parameters that end at ; or #.
func queryValues(query, name string) []string {
	var exact, alike []string
	plain := plainParameter(name)
	scan := func(pair string, whole bool) {
		key, value, _ := strings.Cut(pair, "=")
		if key = unescapeQuery(key); key == name && whole {
			exact = append(exact, unescapeQuery(value))
		} else if strings.EqualFold(plainParameter(key), plain) {
			alike = append(alike, unescapeQuery(value))
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		scan(pair, true)
		if strings.ContainsAny(pair, ";#") {
			for part := range strings.FieldsFuncSeq(pair, func(c rune) bool { return c == ';' || c == '#' }) {
				scan(part, false)
			}
		}
	}
	if len(exact) == 0 && len(alike) > 0 {
		exact = []string{""}
	}
	return append(exact, alike...)
}

func plainParameter(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), "\x00")
	return phpName.Replace(strings.TrimSuffix(name, "[]"))
}

var phpName = strings.NewReplacer(".", "_", " ", "_", "[", "_")

func unescapeQuery(text string) string { return spell.Unescape(strings.ReplaceAll(text, "+", " ")) }
