package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/streams/polltest"
)

// A deployment is a running grl standalone.
type deployment struct {
	t          *testing.T
	nats, data string
}

func deploy(t *testing.T) deployment {
	data := t.TempDir()
	l := launchStandalone(t, data)
	polltest.Until(t, "history", func() bool { _, err := os.Stat(filepath.Join(data, "history.db-wal")); return err == nil })
	return deployment{t, l.stderr.Addr(t, "nats"), data}
}

func (d deployment) grl(args ...string) string {
	d.t.Helper()
	return launch(d.t, append(args, "--nats", d.nats)...).expectSuccess(d.t)
}

func (d deployment) refuses(cause string, args ...string) {
	d.t.Helper()
	launch(d.t, append(args, "--nats", d.nats, "--data", d.data)...).expectFailure(d.t, cause)
}

func (d deployment) export() string {
	var stdout bytes.Buffer
	run(d.t.Context(), []string{"history", "export", "--service", "maps", "--data", d.data}, &stdout, new(bytes.Buffer))
	return stdout.String()
}

// state is the rules, the journal and history, as the commands show them.
func (d deployment) state() string {
	d.t.Helper()
	return d.grl("rules", "list", "--json") + d.grl("rules", "history", "--service", "maps", "--json") + d.export()
}

func TestABackupRestoresIntoAnEmptyDeployment(t *testing.T) {
	t.Parallel()
	old, fresh := deploy(t), deploy(t)
	old.grl("rules", "apply", "--no-preview", tempRuleFile(t, strings.Replace(blockEats, "limit: 0", "limit: 5", 1)))
	old.grl("rules", "apply", "--no-preview", tempRuleFile(t, blockEats+"  - {name: daily, quota: 100/day}\n"))
	trace, start := filepath.Join(t.TempDir(), "trace.csv"), time.Now().Add(-time.Hour).Unix()/60*60
	if err := os.WriteFile(trace, fmt.Appendf(nil, "time,requests\n%d,600\n%d,1200\n", start, start+60), 0o600); err != nil {
		t.Fatal(err)
	}
	launch(t, "history", "import", trace, "--service", "maps", "--data", old.data).expectSuccess(t)

	file := filepath.Join(t.TempDir(), "backup.zip")
	for range 2 {
		if out := old.grl("backup", file, "--data", old.data); !strings.Contains(out, "services 1, rules 2, journal records 2") {
			t.Errorf("backup printed %q", out)
		}
	}
	if left, _ := os.ReadDir(filepath.Dir(file)); len(left) != 1 {
		t.Errorf("backup left %v", left)
	}
	old.refuses("is not a backup", "backup", trace)

	whole, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	flipped := bytes.Clone(whole)
	flipped[len(whole)*2/3] ^= 1
	for cause, content := range map[string][]byte{"cut short": whole[:len(whole)/2], "cannot be read": flipped} {
		bad := filepath.Join(t.TempDir(), "bad.zip")
		if err := os.WriteFile(bad, content, 0o600); err != nil {
			t.Fatal(err)
		}
		fresh.refuses(cause, "restore", bad)
	}
	typo := fresh.data + "typo"
	launch(t, "restore", file, "--nats", fresh.nats, "--data", typo).expectFailure(t, "there is no history here")
	if _, err := os.Stat(typo); err == nil {
		t.Error("the mistyped folder was made")
	}
	polltest.Until(t, "history to answer", func() bool {
		return run(t.Context(), []string{"history", "export", "--nats", old.nats, "--service", "maps"}, new(bytes.Buffer), new(bytes.Buffer)) == 0
	})
	mixed := deployment{t, old.nats, fresh.data}
	mixed.refuses("uses another folder", "backup", file)
	mixed.refuses("uses another folder", "restore", file, "--only", "history")
	if listed := fresh.grl("rules", "list", "--json"); strings.Contains(listed, "no-eats") {
		t.Errorf("a bad backup restored %s", listed)
	}

	fresh.grl("restore", file, "--data", fresh.data)
	want := old.state()
	if got := fresh.state(); got != want || !strings.Contains(want, "1200") {
		t.Errorf("restored\n%s\nwant\n%s", got, want)
	}
	fresh.grl("rules", "rollback", "--service", "maps", "--no-preview")
	fresh.refuses("the store has other rules", "restore", file)
	fresh.refuses("imports, of its own", "restore", file, "--only", "history")
	fresh.grl("restore", file, "--data", fresh.data, "--replace")
	if got := fresh.state(); got != want {
		t.Errorf("replaced with\n%s\nwant\n%s", got, want)
	}
	awaitBlock(t, fresh.nats)
}
