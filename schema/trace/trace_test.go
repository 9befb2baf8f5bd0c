package trace

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const clean = "time,requests\n2024-02-12T23:59:00Z,7\n2024-02-13T00:00:00Z,1234\n2024-02-13T00:02:00Z,0\n"

// timed and counted are clean, with its times or its second count spelt another way.
func timed(a, b, c string) string {
	return "time;requests\n" + a + ";7\n" + b + ";1234\n" + c + ";0\n"
}

func counted(separator, count string) string {
	return strings.Replace(strings.ReplaceAll(clean, ",", separator), "1234", count, 1)
}

func spellings() map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(counted("\t", "1234"))
	return map[string]string{
		"clean":          clean,
		"BOM and CRLF":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":         utf16,
		"title":          "The \"maps\" service, by time\n,\n" + clean,
		"blank rows":     strings.ReplaceAll(clean, "\n", "\n\n,\n"),
		"no count":       clean + "2024-02-13T00:01:00Z,\n2024-02-13T00:03:00Z,N/A\n",
		"total":          clean + "Total,1241\n",
		"rearranged":     "Note\t Requests \tTIME\n\t0\t2024-02-13 00:02\n\"a\nb\"\t7\t2024-02-12 23:59\n\t1234\t2024-02-13\n",
		"day first":      timed("12/02/2024 23:59", "13/02/2024 00:00", "13/02/2024 00:02"),
		"month first":    timed("2/12/24 11:59:00 pm", "2/13/24 12:00 AM", "2/13/24 12:02\u202fAM"),
		"dots and names": timed("12.02.2024 23:59", "13-Feb-2024", "Feb 13, 2024, 00:02 UTC"),
		"zones":          timed("2024-02-13T00:59:00+01:00", "2024-02-12 19:00:00 -0500", "2024-02-13T00:02:00.000Z"),
		"Unix":           timed("1707782340", "1707782400000", "1707782520.0"),
		"comma groups":   counted(",", `"1,234"`),
		"space groups":   counted(";", "1\u00a0234"),
		"decimal comma":  counted(";", "1.234,00"),
		"exponent":       counted(",", "1.234E+03"),
	}
}

func TestSpellingsReadTheSame(t *testing.T) {
	midnight := time.Date(2024, time.February, 13, 0, 0, 0, 0, time.UTC)
	want := []Row{{Time: midnight.Add(-time.Minute), Requests: 7}, {Time: midnight, Requests: 1234}, {Time: midnight.Add(2 * time.Minute)}}
	for name, text := range spellings() {
		got, err := Read("t.csv", strings.NewReader(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		same := slices.EqualFunc(got.Rows, want, func(a, b Row) bool { return a.Time.Equal(b.Time) && a.Requests == b.Requests })
		if !same || got.Interval != time.Minute || !got.End().Equal(midnight.Add(3*time.Minute)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func everyMinute(rows int) string {
	lines := []string{"time,requests\n"}
	for i := range rows {
		lines = append(lines, time.Date(2024, 1, 1, 0, i, 0, 0, time.UTC).Format(time.RFC3339)+",1\n")
	}
	return strings.Join(lines, "")
}

func TestMistakesNameTheLineAndTheValue(t *testing.T) {
	for _, tt := range []struct{ text, want string }{
		{"", "t.csv: found no header"},
		{"2024-01-01,5\n2024-01-02,5\n", "t.csv: found no header"},
		{"time,requests,Requests\n", "t.csv:1: two columns"},
		{everyMinute(1), "t.csv: it takes two rows"},
		{timed("01/01/2024", "01/02/2024", "01/03/2024"), `t.csv:3: "01/02/2024" may be 2024-02-01 or 2024-01-02`},
		{timed("13/01/2024", "01/14/2024", "01/15/2024"), `t.csv:3: "01/14/2024" and "13/01/2024" put`},
		{timed("2024-02-30", "", ""), `t.csv:2: "2024-02-30" is not a time`},
		{timed("2024-02-03 10:00 EST", "", ""), `t.csv:2: "2024-02-03 10:00 EST" is not a time`},
		{timed("2024-02-03", "10:00", ""), `t.csv:3: "10:00" is not a time`},
		{timed("45334.5", "", ""), `t.csv:2: "45334.5" is not a time`},
		{timed("202402122359", "", ""), `t.csv:2: "202402122359" is not a time`},
		{timed("1707782340000", "1707782340500", "1707782341000"), "t.csv:3: 2024-02-12T23:59:00.5Z is 500ms after line 2"},
		{"Title\n\n" + counted(",", "1.234"), `t.csv:5: "1.234" may be thousands or a fraction`},
		{counted(";", "1,234"), `t.csv:3: "1,234" may be thousands or a fraction`},
		{counted(",", "1,234"), `t.csv:3: "2024-02-13T00:00:00Z,1,234" has 3 cells`},
		{strings.ReplaceAll(counted(",", "x"), "\n", "\r\n"), `t.csv:3: "x" is not a count`},
		{counted(";", "1,5"), `t.csv:3: "1,5" is not a whole number`},
		{counted(",", "-1"), `t.csv:3: "-1" is not a count`},
		{counted(",", "1e13"), `t.csv:3: "1e13" is more than`},
		{counted(",", `"12`), "t.csv:3: extraneous or missing \""},
		{counted(",", strings.Repeat("1", 2*maxRowBytes)), "t.csv:3: a row is longer than 64 KiB"},
		{clean + "2024-02-13 00:00,5\n", "t.csv:5: 2024-02-13T00:00:00Z is also on line 3"},
		{everyMinute(10) + "2024-01-01 00:03:30,1\n", "t.csv:12: 2024-01-01T00:03:30Z is 30s after line 5, but the interval seems to be 1m0s"},
	} {
		if _, err := Read("t.csv", strings.NewReader(tt.text)); err == nil || !strings.HasPrefix(err.Error(), tt.want) {
			t.Errorf("got %v, want %s", err, tt.want)
		}
	}
}

func TestAFailedReadIsNotAShortTrace(t *testing.T) {
	for _, text := range []string{clean, everyMinute(20_000), strings.Repeat(combinedLog, 2000)} {
		if _, err := Read("t.csv", io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrClosedPipe))); err == nil || !strings.Contains(err.Error(), "closed pipe") {
			t.Errorf("%.30q: got %v", text, err)
		}
	}
}

func TestTooManyRowsAreRefused(t *testing.T) {
	_, err := Read("t.csv", strings.NewReader(clean+strings.Repeat(",\n", maxRows)))
	if err == nil || !strings.Contains(err.Error(), "more than 5000000 rows") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range spellings() {
		f.Add(text)
	}
	f.Add(combinedLog)
	f.Add(export + "\n2031-05-20T12:00:00Z,web,/a,9,5,4,2,60\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Read("t.csv", strings.NewReader(text))
		if err != nil {
			return
		}
		if got.Interval < time.Second || got.Interval%time.Second != 0 {
			t.Fatalf("interval %s", got.Interval)
		}
		for i, row := range got.Rows[1:] {
			if gap := row.Time.Sub(got.Rows[i].Time); gap <= 0 || gap%got.Interval != 0 || row.Requests > MaxRequests {
				t.Fatalf("%+v follows %+v at an interval of %s", row, got.Rows[i], got.Interval)
			}
		}
	})
}
