package schema

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/grl/grl/schema/yamlfile"
)

// An Attribute names a fact about a request, by which a quota tells requests
// apart: one of the constants, header.<name>, query.<name>, a key of Envoy's
// descriptors, or any name that a Go program gives. Such a key or name may be
// written key.<name>, and must be if it could be taken for a slip of the pen.
type Attribute string

// The attributes of HTTP requests and gRPC calls. Every request has the first two.
const (
	AttributeCaller    Attribute = "caller"
	AttributeProcedure Attribute = "procedure"
	AttributeMethod    Attribute = "method"
	AttributeHost      Attribute = "host"
	// AttributePath is the cleaned path, even where a route names the procedure.
	AttributePath Attribute = "path"
	// AttributeAddress is the client's IPv4 address, or the /64 of its IPv6 address.
	AttributeAddress Attribute = "address"
)

const (
	maxAttributes   = 16 // in one per or match
	maxAttributeLen = 128
	maxValueLen     = 256 // of a pattern
)

var (
	builtIn = []string{"caller", "procedure", "method", "host", "path", "address"}
	// What people write for an attribute that has another name here.
	otherWords = map[string]string{
		"ip": "address", "addr": "address", "url": "path", "uri": "path", "route": "procedure", "verb": "method",
		"header": "header.<name>", "headers": "header.<name>", "query": "query.<name>", "cookie": "header.cookie",
	}
	headerSyntax = regexp.MustCompile("^[0-9a-z!#$%&'+.^_`|~-]+$")
)

// Name returns the attribute as a request gives it: without any key. before it.
func (a Attribute) Name() string { return strings.TrimPrefix(string(a), "key.") }

// OfHTTP reports whether an HTTP request can have the attribute. Only Envoy and Go
// programs can give the others.
func (a Attribute) OfHTTP() bool {
	name := a.Name()
	return slices.Contains(builtIn, name) || strings.HasPrefix(name, "header.") || strings.HasPrefix(name, "query.")
}

// spellAttribute lowers the case of what has none.
func spellAttribute(text string) Attribute {
	lower := strings.ToLower(text)
	switch kind, _, dotted := strings.Cut(lower, "."); {
	case slices.Contains(builtIn, lower) || kind == "header":
		return Attribute(lower)
	case dotted && (kind == "query" || kind == "key"):
		return Attribute(kind + text[strings.IndexByte(text, '.'):])
	}
	return Attribute(text)
}

func (a Attribute) check() error {
	text := string(a)
	if err := checkName(text, maxAttributeLen); err != nil {
		return err
	}
	if spelt := spellAttribute(text); spelt != a {
		return fmt.Errorf("write the attribute %q as %q", a, spelt)
	}
	kind, name, dotted := strings.Cut(text, ".")
	meant := otherWords[strings.ToLower(text)]
	switch {
	case slices.Contains(builtIn, text):
		return nil
	case kind == "header" && name != "" && !headerSyntax.MatchString(name):
		return fmt.Errorf("%q is not the name of a header", name)
	case name != "" && (kind == "header" || kind == "query" || kind == "key"):
		return nil
	case dotted || strings.ContainsAny(text, ":[( "):
		meant = "header.<name> or query.<name>"
	case strings.HasPrefix(strings.ToLower(text), "x-") || strings.EqualFold(text, "authorization"):
		meant = "header." + strings.ToLower(text)
	case meant == "":
		if meant = yamlfile.Misspelling(text, builtIn); meant == "" {
			return nil
		}
	}
	return fmt.Errorf("unknown attribute %q; did you mean %s? For a descriptor's key or a Go program's attribute, write key.%s", text, meant, text)
}

func (keys DescriptorKeys) checkAttributes(list []Attribute) error {
	for i, a := range list {
		if err := keys.checkAttribute(a); err != nil {
			return err
		}
		if slices.ContainsFunc(list[:i], func(b Attribute) bool { return a.Name() == b.Name() }) {
			return fmt.Errorf("the attribute %q is given twice", a)
		}
	}
	return checkCount(len(list), maxAttributes, "attributes")
}

// Conditions hold for a request that has every attribute, with a value that one of
// its patterns covers. A pattern may also be a value's Digest and, for an address,
// a range such as 10.0.0.0/8.
type Conditions map[Attribute]Patterns

// Attributes returns those that the conditions name, in order.
func (c Conditions) Attributes() []Attribute { return slices.Sorted(maps.Keys(c)) }

func (keys DescriptorKeys) checkConditions(c Conditions) error {
	attributes := c.Attributes()
	if err := keys.checkAttributes(attributes); err != nil {
		return err
	}
	for _, a := range attributes {
		if len(c[a]) == 0 {
			return fmt.Errorf("%s has no pattern", a)
		}
		if err := checkEach(c[a], func(p Pattern) error { return keys.checkValue(a, p) }); err != nil {
			return err
		}
	}
	return nil
}

func (a Attribute) checkValue(p Pattern) error {
	if err := checkPattern(p, maxValueLen); err != nil {
		return err
	}
	if _, isRange := p.Addresses(); a == AttributeAddress && !isRange && !p.IsPrefix() && !IsDigest(string(p)) {
		return fmt.Errorf("%.60q is not an address, or a range such as 10.0.0.0/8", p)
	}
	return nil
}

// Addresses reads the pattern as an IP address or a range of them. One within an
// IPv6 /64 stands for the whole of that, since requests are counted so.
func (p Pattern) Addresses() (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(string(p)); err == nil {
		addr = addr.Unmap().WithZone("")
		p = Pattern(netip.PrefixFrom(addr, addr.BitLen()).String())
	}
	prefix, err := netip.ParsePrefix(string(p))
	if err != nil {
		return prefix, false
	}
	return netip.PrefixFrom(prefix.Addr(), min(prefix.Bits(), 64)).Masked(), true
}
