//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"
)

// A lone is grl standalone and a proxy. It has one copy of each stream.
type lone struct {
	*fleet
	t          *testing.T
	standalone *process
	lookout    lookout
	data       string
	want       map[string]served
}

// TestChaosStandalone plays the faults of a disk that no replica covers.
func TestChaosStandalone(t *testing.T) {
	if !*fullChaos {
		t.Skip("needs -chaos")
	}
	faults := map[string]func(*lone){"fill standalone's disk": fillLoneDisk, "start standalone on a full disk": startOnFullDisk}
	for how, edit := range map[string]func([]byte) []byte{"flip a bit in": flipBit, "truncate": cutInHalf} {
		for end, stop := range map[string]func(*process){"kill": (*process).kill, "stop": (*process).terminate} {
			faults[fmt.Sprintf("%s standalone's streams after a %s", how, end)] = func(l *lone) { l.damage(stop, edit) }
		}
	}
	faults["renumber a record in standalone's streams"] = func(l *lone) { l.damage((*process).terminate, renumber) }
	for name, play := range faults {
		t.Run(name, func(t *testing.T) {
			l := &lone{t: t, data: t.TempDir(), want: map[string]served{}}
			l.fleet, l.standalone = standaloneFleet(t, "--data", l.data)
			l.lookout = newLookout(t, l.standalone, "status", "--nats", l.nats)
			play(l)
		})
	}
}

// renumber flips a high bit in the sequence number of a block's second record. A record
// starts with its length in four bytes, and then has that number in eight.
func renumber(data []byte) []byte {
	if second := int(data[0]) | int(data[1])<<8; second+8 < len(data) {
		data[second+8] ^= 0x10
	}
	return data
}

// yearly is a quota that no test uses up.
const yearly = "service: maps\nrules: [{name: yearly, quota: 1000000/year}]\n"

// serve sends traffic for some seconds, and notes what history should have of it.
func (l *lone) serve(to proxy, seconds int) {
	total := send(l.t, stream("eats", to, "eats", 50)).stopAt(seconds).Series("eats").Total()
	l.want["eats"] = served{l.want["eats"].Offered + total.Sent, l.want["eats"].Admitted + total.OK}
}

func (l *lone) fullDisk() sign {
	return sign{"the disk of " + regexp.QuoteMeta(l.data), `alertname="GRLDiskUnwritable"`}
}

var noArchive = sign{"the archive cannot be written", `alertname="GRLArchiveUnwritable"`}

func (l *lone) wantRecovered() {
	l.t.Helper()
	l.lookout.wantWell(l.t, l.fullDisk(), noArchive)
	l.apply("service: search\nrules: [{name: later, limit: 5}]\n")
	wantExported(l.t, l.data, l.want)
}

func fillLoneDisk(l *lone) {
	fill, free := smallDisk(l.t, l.standalone, l.data)
	l.apply(yearly)
	proxy := l.proxies("maps", "us/a")[0]
	l.serve(proxy, 2)
	fill()
	// A file's last page has room for a few more records.
	large := "service: search\nrules:\n"
	for i := range 100 {
		large += fmt.Sprintf("  - {name: rule-%d, limit: 5}\n", i)
	}
	if out, err := command(l.t, binary, "rules", "apply", rulesFile(l.t, large), "--no-preview", "--nats", l.nats).CombinedOutput(); err == nil {
		l.t.Errorf("a full disk took rules: %s", out)
	}
	l.serve(proxy, 40)
	l.lookout.wantNamed(l.t, l.fullDisk(), noArchive)
	free()
	l.serve(proxy, 3)
	l.wantRecovered()
}

func startOnFullDisk(l *lone) {
	if os.Geteuid() != 0 {
		l.t.Skip("only root can mount a small disk")
	}
	fill, free := smallDisk(l.t, l.standalone, l.data)
	l.apply(capacityRule(10))
	l.standalone.terminate()
	fill()
	l.standalone.start()
	l.standalone.waitReady()
	proxy := l.proxies("maps", "us/a")[0]
	if l.serve(proxy, 4); l.want["eats"].Admitted > l.want["eats"].Offered/2 {
		l.t.Errorf("the limit does not hold: %+v", l.want)
	}
	l.lookout.wantNamed(l.t, l.fullDisk())
	free()
	l.wantRecovered()
}

func (l *lone) damage(stop func(*process), edit func([]byte) []byte) {
	for i := range 5 {
		l.apply(fmt.Sprintf("service: service-%d\nrules: [{name: capacity, limit: 5}]\n", i))
	}
	l.apply(yearly)
	rules := func() string { return grl(l.t, "rules", "list", "--json", "--nats", l.nats) }
	proxy := l.proxies("maps", "us/a")[0]
	l.serve(proxy, 2)
	wantExported(l.t, l.data, l.want)
	before := rules()

	stop(l.standalone)
	damageFiles(l.t, blocksOf(l.data, "*"), edit)
	l.standalone.start()
	l.standalone.waitReady()
	if after := rules(); after != before {
		l.t.Errorf("the rules were\n%s\nand are\n%s", before, after)
	}
	l.lookout.wantNamed(l.t, sign{"written back", `alertname="GRLRuleStoreMended"`})
	time.Sleep(2 * time.Second) // for the proxy to come back
	l.serve(proxy, 2)
	wantExported(l.t, l.data, l.want)
}
