package main

import (
	"fmt"
	"testing"
)

func FuzzParseShard(f *testing.F) {
	for _, seed := range []string{"0/1", " 1 / 2 ", "+1/02", "1", "0/0", "1/2/3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		part, parts, err := parseShard(text)
		if err != nil {
			return
		}
		if i, n, err := parseShard(fmt.Sprintf("%d/%d", part, parts)); err != nil || i != part || n != parts || parts < 1 {
			t.Errorf("%q is %d of %d, and then %d of %d, %v", text, part, parts, i, n, err)
		}
	})
}
