package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Entry is one key and value of a descriptor, which is how Envoy describes a request.
type Entry struct{ Key, Value string }

// DescriptorKeys are the keys of a descriptor, in order. A quota that has them counts
// only the descriptors with just these keys, and has no attributes but their entries.
// Values are then compared as they were sent, and a pattern may have * anywhere.
type DescriptorKeys []string

const maxMetadataBytes = 4 << 10

// Attributes names each entry by its key. A key that recurs is files, files#2 and so on.
func (keys DescriptorKeys) Attributes() []Attribute {
	names, seen := make([]Attribute, len(keys)), make(map[string]int, len(keys))
	for i, key := range keys {
		if seen[key]++; seen[key] > 1 {
			key += "#" + strconv.Itoa(seen[key])
		}
		names[i] = Attribute(key)
	}
	return names
}

// Entry reads a name from DescriptorKeys.Attributes: the nth entry with a key, from 1.
func (a Attribute) Entry() (key string, nth int) {
	if at := strings.LastIndexByte(string(a), '#'); at > 0 {
		if nth, err := strconv.Atoi(string(a[at+1:])); err == nil {
			return string(a[:at]), nth
		}
	}
	return string(a), 1
}

// Glob reports whether the pattern covers value, if each * in it stands for any text.
func (p Pattern) Glob(value string) bool {
	head, rest, starred := strings.Cut(string(p), "*")
	if !starred {
		return head == value
	}
	value, ok := strings.CutPrefix(value, head)
	for ok {
		if head, rest, starred = strings.Cut(rest, "*"); !starred {
			return strings.HasSuffix(value, head)
		}
		_, value, ok = strings.Cut(value, head)
	}
	return false
}

// EntryPattern returns the pattern for a value of a descriptor's key. It is the
// value's Digest if that is a secret, or cannot be written in a rule.
func EntryPattern(key, value string) Pattern {
	if !strings.Contains(value, "*") && (IsCredential(key) || IsDigest(value) || checkName(value, maxValueLen) != nil) {
		return Pattern(Digest(value))
	}
	return Pattern(value)
}

var numberedKey = regexp.MustCompile(`#[-+]?\d+$`)

func checkDescriptorKey(key string) error {
	if numberedKey.MatchString(key) {
		return fmt.Errorf("%.60q ends like the name of a key that recurs; list such a key twice", key)
	}
	return checkName(key, maxAttributeLen)
}

func (keys DescriptorKeys) check() error {
	return errors.Join(checkEach(keys, checkDescriptorKey), checkCount(len(keys), maxAttributes, "keys"))
}

// The methods below serve every quota. With no keys, its attributes are a request's.

func (keys DescriptorKeys) spellAttribute(text string) Attribute {
	if len(keys) == 0 {
		return spellAttribute(text)
	}
	return Attribute(text)
}

func (keys DescriptorKeys) checkAttribute(a Attribute) error {
	if len(keys) == 0 {
		return a.check()
	}
	if names := keys.Attributes(); !slices.Contains(names, a) {
		return fmt.Errorf("%.60q is not one of the descriptor's keys, %.200q", a, names)
	}
	return nil
}

func (keys DescriptorKeys) checkValue(a Attribute, p Pattern) error {
	if len(keys) == 0 {
		return a.checkValue(p)
	}
	return checkName(string(p), maxValueLen)
}

func (keys DescriptorKeys) spellValue(a Attribute, p Pattern) Pattern {
	switch {
	case len(keys) == 0:
		return a.spellValue(p)
	case IsDigest(string(p)):
		return p
	}
	return EntryPattern(string(a), string(p))
}

func checkMetadata(metadata json.RawMessage) error {
	switch {
	case len(metadata) > maxMetadataBytes:
		return fmt.Errorf("it takes %d bytes as JSON; the most is %d", len(metadata), maxMetadataBytes)
	case len(metadata) > 0 && (!bytes.HasPrefix(metadata, []byte("{")) || !json.Valid(metadata)):
		return errors.New("want key: value pairs")
	}
	return nil
}

var errOnlyDescriptors = errors.New("only a quota with descriptor takes this")

// descriptorConflicts finds what means something only to Envoy's protocol.
func (r *Rule) descriptorConflicts() (faults []fault) {
	q := r.Quota
	if q == nil {
		return nil
	}
	if slices.Contains(q.Replaces, r.Name) {
		faults = append(faults, fault{"replaces", errors.New("a quota cannot replace itself")})
	}
	if len(q.Descriptor) > 0 {
		return faults
	}
	if len(q.Replaces) > 0 {
		faults = append(faults, fault{"replaces", errOnlyDescriptors})
	}
	if len(q.Metadata) > 0 {
		faults = append(faults, fault{"metadata", errOnlyDescriptors})
	}
	if q.Count == Unlimited {
		faults = append(faults, fault{"quota", errors.New("only a quota with descriptor can be unlimited; to exempt traffic from a rule, give that rule an except")})
	}
	return faults
}
