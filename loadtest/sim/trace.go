package sim

import (
	"os"
	"strconv"
	"strings"
	"time"
)

func readTrace(path string) ([]uint64, error) {
	data, err := os.ReadFile(path)
	var out []uint64
	var t0 time.Time
	for _, l := range strings.Split(strings.TrimSpace(string(data)), "\n")[1:] {
		a, b, _ := strings.Cut(l, ",")
		t, _ := time.Parse(time.RFC3339, a)
		if t0.IsZero() {
			t0 = t
		}
		for len(out) < int(t.Sub(t0).Seconds()) {
			out = append(out, 0)
		}
		n, _ := strconv.Atoi(b)
		out = append(out, uint64(n))
	}
	return out, err
}
