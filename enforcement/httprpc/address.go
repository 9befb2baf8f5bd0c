package httprpc

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// ForwardedFor is the header in which each proxy adds the address of its peer.
const ForwardedFor = "X-Forwarded-For"

type ranges []netip.Prefix

func parseRanges(texts []string) (ranges, error) {
	var parsed ranges
	var problems []error
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		prefix, err := netip.ParsePrefix(text)
		if addr, notOne := netip.ParseAddr(text); notOne == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		switch {
		case err != nil:
			problems = append(problems, fmt.Errorf("trusted proxy %q: want one address, or one range such as 10.0.0.0/8", text))
		case prefix.Bits() == 0:
			problems = append(problems, fmt.Errorf("trusted proxy %q: every client could then choose its own address; give the range of your proxies", text))
		default:
			parsed = append(parsed, prefix)
		}
	}
	return parsed, errors.Join(problems...)
}

func (rs ranges) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(rs, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// parseAddress takes an address with or without a port. Anything else is not valid.
func parseAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return addr.Unmap().WithZone("")
}

// Distrusts reports whether there are trusted proxies, and peer is not one of them.
func (n *Namer) Distrusts(peer string) bool {
	return len(n.trusted) > 0 && !n.trusted.contain(parseAddress(peer))
}

// address goes back from the peer for as long as a trusted proxy vouches for the
// hop before it. Whatever lies further left, the client may have written.
func (n *Namer) address(r Request) string {
	if r.Peer == "" {
		return ""
	}
	addr, lines := parseAddress(r.Peer), r.Header[ForwardedFor]
	if len(lines) > 0 && !n.trusted.contain(addr) {
		n.warnOfPeer.Do(func() {
			n.log.Warn("a quota looks at address, and X-Forwarded-For is ignored because the peer is not a trusted proxy; "+
				"if it is your proxy, all its clients share one address until you trust it", "peer", r.Peer)
		})
	}
	if !addr.IsValid() {
		return schema.Unknown // and not none, which would escape the quota
	}
	for rest := strings.Join(lines, ","); rest != "" && n.trusted.contain(addr); {
		comma := strings.LastIndexByte(rest, ',')
		hop := parseAddress(strings.TrimSpace(rest[comma+1:]))
		if !hop.IsValid() {
			break
		}
		addr, rest = hop, rest[:max(comma, 0)]
	}
	return addr.String()
}
