package output_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/grl/grl/services/internal/output"
)

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`/café "東京" it's`: `/café "東京" it's`,
		"\x1b[2Jeats":     `\x1b[2Jeats`,
		"a\r\nb\tc":       `a\r\nb\tc`,
		"\u009b2J\u202e":  `\u009b2J\u202e`,
		"\x9b":            "\ufffd",
	} {
		if got := output.Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
	if got, want := output.Lines("a\x1b\nb"), "a\\x1b\nb"; got != want {
		t.Errorf("Lines = %q, want %q", got, want)
	}
}

func TestCellsCannotBreakATable(t *testing.T) {
	var got strings.Builder
	err := output.Table(&got, []string{"CALLER", "LIMIT"}, [][]string{{"eats", "10"}, {"a\tb\nforged", "5"}})
	const want = `CALLER        LIMIT
eats          10
a\tb\nforged  5
`
	if err != nil || got.String() != want {
		t.Errorf("error %v, table:\n%s", err, &got)
	}
}

func TestJSONIsPrintableAndLosesNothing(t *testing.T) {
	const name = "é\x1b\x7f\u009b\u202e\U000e0001"
	var got strings.Builder
	if err := output.JSON(&got, name); err != nil {
		t.Fatal(err)
	}
	if want := `"é\u001b\u007f\u009b\u202e\udb40\udc01"` + "\n"; got.String() != want {
		t.Errorf("JSON = %q, want %q", &got, want)
	}
	var back string
	if err := json.Unmarshal([]byte(got.String()), &back); err != nil || back != name {
		t.Errorf("read back %q, %v", back, err)
	}
}
