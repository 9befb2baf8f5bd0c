// Package incident is the example of docs/guides/incident-to-test.md.
package incident

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheGuideIsTrue(t *testing.T) {
	guide := read(t, "../../../docs/guides/incident-to-test.md")
	for _, file := range []string{"surge_test.go", "rules/maps.yaml"} {
		if !strings.Contains(guide, "\n"+read(t, file)+"```") {
			t.Errorf("the guide does not show %s as it is", file)
		}
	}

	// With the guide's first rules, its test must fail for the callers that it names.
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	before := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(guide)[1]
	if err := os.WriteFile(filepath.Join(dir, "rules", "maps.yaml"), []byte(before), 0o600); err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	test := exec.CommandContext(t.Context(), self, "-test.run=TestABatchSurgeSparesOtherCallers")
	test.Dir = dir
	out, err := test.CombinedOutput()
	// The exact loss may move with the control law.
	losses := func(text string) (all string) {
		for _, m := range regexp.MustCompile(`(\w+) lost \d{3} of (\d+) requests`).FindAllStringSubmatch(text, -1) {
			all += m[1] + m[2]
		}
		return all
	}
	if err == nil || losses(guide) == "" || losses(string(out)) != losses(guide) {
		t.Errorf("with the rules of the incident, the test gave %v and\n%s", err, out)
	}
}
