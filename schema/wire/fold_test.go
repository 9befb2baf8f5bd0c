package wire_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Two letters make patterns overlap. Ten a side stay within the room for classes.
var patterns = rapid.SliceOfN(rapid.Map(rapid.StringMatching(`[ab]{1,3}|[ab]{0,3}\*`), func(s string) schema.Pattern { return schema.Pattern(s) }), 0, 10)

func folderOf(callers, procedures schema.Patterns) *wire.Folder {
	var none *wire.Folder
	return none.Refreshed(&schema.Ratios{Callers: callers, Procedures: procedures})
}

// naiveClass tries every pattern, and takes the name itself or the longest prefix.
func naiveClass(patterns schema.Patterns, name string) string {
	class := "*"
	for _, p := range patterns {
		switch {
		case !p.Matches(name):
		case !p.IsPrefix():
			return name
		case len(p) > len(class):
			class = string(p)
		}
	}
	return class
}

func TestLevelsAgainstNaiveTwin(t *testing.T) {
	// Aggregators fold again what clients have folded, so names may end in *.
	name := rapid.StringMatching(`[ab]{1,4}|[ab]{0,4}\*`)
	rapid.Check(t, func(t *rapid.T) {
		callers, procedures := patterns.Draw(t, "callers"), patterns.Draw(t, "procedures")
		kind := wire.Kind(rapid.IntRange(0, int(wire.NewProcedure)).Draw(t, "kind"))
		k := wire.Key{Caller: name.Draw(t, "caller"), Procedure: name.Draw(t, "procedure"), Kind: kind}
		c, p := naiveClass(callers, k.Caller), naiveClass(procedures, k.Procedure)
		want := [wire.Levels]wire.Key{k, {k.Caller, p, kind}, {c, k.Procedure, kind}, {c, p, kind}}
		if got := folderOf(callers, procedures).Levels(k); got != want {
			t.Fatalf("levels %v, want %v", got, want)
		}
	})
}

func TestFoldKeepsEachRulesSum(t *testing.T) {
	toLetters := strings.NewReplacer("0", "a", "1", "b")
	rapid.Check(t, func(t *rapid.T) {
		callers, procedures := patterns.Draw(t, "callers"), patterns.Draw(t, "procedures")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		name := func() string {
			letters := strconv.FormatUint(2+random.Uint64N(4<<random.IntN(14)), 2)[1:]
			return toLetters.Replace(letters)
		}
		weights := map[wire.Key]float64{}
		var keys []wire.Key
		for n := wire.MaxBuckets + rapid.IntRange(0, 500).Draw(t, "surplus"); len(keys) < n; {
			if k := (wire.Key{Caller: name(), Procedure: name()}); weights[k] == 0 {
				keys, weights[k] = append(keys, k), float64(1+random.IntN(1000))
			}
		}
		folded := folderOf(callers, procedures).Fold(keys, func(i int) float64 { return weights[keys[i]] })

		sums := map[wire.Key]float64{}
		for i, k := range folded {
			sums[k] += weights[keys[i]]
		}
		if len(sums) > wire.MaxBuckets {
			t.Fatalf("%d buckets", len(sums))
		}
		some := func(ps schema.Patterns) schema.Patterns {
			return slices.DeleteFunc(slices.Clone(ps), func(schema.Pattern) bool { return random.IntN(4) > 0 })
		}
		for range 10 {
			rule := schema.Rule{Callers: some(callers), Procedures: some(procedures)}
			if got, want := matched(&rule, sums), matched(&rule, weights); got != want {
				t.Fatalf("rule %+v sees %v after folding, and %v before", rule, got, want)
			}
		}
		ranked := make([]float64, len(keys))
		for i, k := range keys {
			ranked[i] = weights[k]
		}
		slices.Sort(ranked)
		for i, k := range keys {
			if weights[k] > ranked[len(ranked)-wire.Room[0]] && folded[i] != k {
				t.Fatalf("%v is among the heaviest, yet became %v", k, folded[i])
			}
		}
	})
}

func matched(rule *schema.Rule, weights map[wire.Key]float64) (sum float64) {
	for k, w := range weights {
		if rule.Matches(k.Caller, k.Procedure) {
			sum += w
		}
	}
	return sum
}

func TestFoldKeepsACallerThatVariesItsPaths(t *testing.T) {
	keys := make([]wire.Key, 10_000)
	for i := range keys {
		keys[i] = wire.Key{Caller: strconv.Itoa(i), Procedure: strconv.Itoa(i)}
		if i%2 == 0 {
			keys[i].Caller = "scraper"
		}
	}
	var noRules *wire.Folder
	for i, k := range noRules.Fold(keys, func(int) float64 { return 1 }) {
		if (k.Caller == "scraper") != (i%2 == 0) {
			t.Fatalf("%v became %v", keys[i], k)
		}
	}
}

func TestMaxBucketsIsTheSumOfRoom(t *testing.T) {
	sum := 1
	for _, room := range wire.Room {
		sum += room
	}
	if sum != wire.MaxBuckets {
		t.Errorf("room for %d, but MaxBuckets is %d", sum, wire.MaxBuckets)
	}
}
