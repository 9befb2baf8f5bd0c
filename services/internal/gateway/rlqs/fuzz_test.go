package rlqs

import (
	"maps"
	"math"
	"testing"

	"google.golang.org/protobuf/proto"
)

// The parser must agree with the generated one on whatever that would write.
func FuzzParseReport(f *testing.F) {
	for _, r := range []*reports{inMaps(geocode(7)), inMaps(geocode(math.MaxUint64)), inMaps(new(reported))} {
		data, _ := proto.Marshal(r)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := parseReport(data); err == nil {
			for _, u := range r.usages {
				if len(u.id) == 0 || len(u.id) > maxEntries || u.elapsed < 0 || max(u.allowed, u.denied) > math.MaxUint32 {
					t.Fatalf("accepted %+v", u)
				}
			}
		}
		want := new(reports)
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, want) != nil {
			return
		}
		data, err := proto.Marshal(want)
		must(t, err)
		got, err := parseReport(data)
		if err != nil {
			return
		}
		if got.domain != want.GetDomain() || len(got.usages) != len(want.GetBucketQuotaUsages()) {
			t.Fatalf("got %+v, want %v", got, want)
		}
		for i, w := range want.GetBucketQuotaUsages() {
			u, id := got.usages[i], map[string]string{}
			for _, e := range u.id {
				id[e.Key] = e.Value
			}
			if !maps.Equal(id, w.GetBucketId().GetBucket()) || u.elapsed != w.GetTimeElapsed().AsDuration() ||
				u.allowed != w.GetNumRequestsAllowed() || u.denied != w.GetNumRequestsDenied() {
				t.Errorf("got %+v, want %v", u, w)
			}
		}
	})
}
