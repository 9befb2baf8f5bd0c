package usage

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"
)

var sample = [][]Point{
	{
		{Time: 600, Seconds: 300, Offered: 9000, Dropped: 7, ShadowDropped: 2, Peak: 55, PeakTime: 612},
		{Time: 1200, Seconds: 300, PeakTime: 1200},
		{Time: 1500, Seconds: 60, Offered: 30, Peak: 0.5, PeakTime: 1500, PeakIsMean: true},
	},
	nil,
}

func TestVersion1(t *testing.T) {
	const v1 = "010203" + "07b009ac02a84607023718" + "00000000" + "1bd8043c1e80808080808080f03f00" + "00"
	data := Encode(sample)
	if got := hex.EncodeToString(data); got != v1 {
		t.Errorf("encoded as %s, want %s", got, v1)
	}
	if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("decoded as %v, %v", got, err)
	}
}

func TestDamagedAnswersAreRefused(t *testing.T) {
	data := Encode(sample)
	damaged := [][]byte{{2, 0}, {1, 0xff, 0xff, 0xff, 0xff, 0x7f}, append(Encode(sample), 0)}
	for n := range data {
		damaged = append(damaged, data[:n])
	}
	for _, d := range damaged {
		if got, err := Decode(d); err == nil {
			t.Errorf("%x decoded as %v", d, got)
		}
	}
}

func TestQueriesAreChecked(t *testing.T) {
	good := Query{Series: []Series{{Service: "maps", Place: "us"}}, From: time.Unix(61, 0), To: time.Unix(180, 0), Step: time.Minute}
	if from, to := good.Bounds(); good.Validate() != nil || from != 60 || to != 180 {
		t.Errorf("bounds %d and %d, error %v", from, to, good.Validate())
	}
	for cause, spoil := range map[string]func(*Query){
		"whole number":  func(q *Query) { q.Step = 1500 * time.Millisecond },
		"1970":          func(q *Query) { q.From = time.Time{} },
		"empty":         func(q *Query) { q.To = q.From },
		"the most is":   func(q *Query) { q.Series = make([]Series, MaxSeries+1) },
		"a longer step": func(q *Query) { q.To = q.To.AddDate(5, 0, 0) },
		"no service":    func(q *Query) { q.Series = []Series{{}} },
		"lower case":    func(q *Query) { q.Series = []Series{{Service: "maps", Place: "US"}} },
	} {
		q := good
		spoil(&q)
		if err := q.Validate(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}
