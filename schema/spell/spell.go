// Package spell gives one spelling to the values that servers take for the same.
// Quotas, rule files and commands all go by it.
package spell

import (
	"net"
	"net/netip"
	"strings"
)

// Attribute returns the value of a request's attribute as quotas count it. The value
// must be as it was sent, since a path that is decoded twice is another path.
func Attribute(name, value string) string {
	switch name {
	case "method":
		return strings.ToUpper(value)
	case "host":
		if host, _, err := net.SplitHostPort(value); err == nil {
			value = host
		}
		return strings.ToLower(strings.TrimSuffix(value, "."))
	case "address":
		return address(value)
	case "path":
		if strings.HasPrefix(value, "/") || strings.Contains(value, "://") {
			return Path(OriginForm(value))
		}
	}
	if header, ok := strings.CutPrefix(name, "header."); ok {
		return Header(header, value)
	}
	return value
}

// Header gives one spelling to the values that servers take for the same.
func Header(name, value string) string {
	value = strings.Trim(value, " \t") // HTTP/2 keeps these, and the next hop may not
	gap := strings.IndexAny(value, " \t")
	if gap < 0 || !strings.EqualFold(name, "authorization") {
		return value
	}
	scheme := value[:gap]
	for _, known := range [...]string{"Bearer", "Basic"} {
		if strings.EqualFold(scheme, known) {
			scheme = known
		}
	}
	rest := strings.TrimLeft(value[gap:], " \t")
	if scheme == value[:gap] && value[gap:len(value)-len(rest)] == " " {
		return value
	}
	return scheme + " " + rest
}

// address counts IPv6 by its /64, since one host commonly has the whole of one.
func address(value string) string {
	addr, err := netip.ParseAddr(value)
	if err != nil {
		withPort, err := netip.ParseAddrPort(value)
		if err != nil {
			return value
		}
		addr = withPort.Addr()
	}
	if addr = addr.Unmap(); addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}
