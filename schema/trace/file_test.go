package trace

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
)

var noon = time.Date(2031, time.May, 20, 12, 0, 0, 0, time.UTC)

// describe gives each record as its second after noon, its length, its names and its counts.
func describe(text string, opts Options) (string, error) {
	opts.Procedure = func(_, target string) string { path, _, _ := strings.Cut(target, "?"); return path }
	f, err := Parse("f", strings.NewReader(text), opts)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var all []string
	for r, err := range f.Records() {
		if err != nil {
			return "", err
		}
		words := fmt.Sprintf("%d+%.0f %s %s %s %s %d", r.Time.Unix()-noon.Unix(), r.Interval.Seconds(), r.Zone, r.Service, r.Caller, r.Procedure, r.Requests)
		if r.Dropped+r.ShadowDropped > 0 {
			words += fmt.Sprintf("/%d/%d", r.Dropped, r.ShadowDropped)
		}
		if q := r.Request; q != nil {
			words += fmt.Sprintf(" %s %s %s %s", q.Method, q.Target, q.Address, q.Host)
		}
		all = append(all, strings.Join(strings.Fields(words), " "))
	}
	for _, s := range f.Skips {
		all = append(all, fmt.Sprint("skipped ", s.Line))
	}
	return strings.Join(all, "; "), nil
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

const combinedLog = `203.0.113.5 - web [20/May/2031:14:00:03 +0200] "POST /cart?id=4 HTTP/1.1" 429 0 "-" "curl/8"
2001:db8::1 - - [20/May/2031:14:00:01 +0200] "GET /menu HTTP/2.0" 200 88 "https://shop.test/" "A \"quoted\" agent\\"
`

const (
	seriesInColumns = "Time,web,app\n2031-05-20 12:00:00,1.5,0.25\n2031-05-20 12:00:10,2,0.25\n"
	export          = "time,caller,procedure,offered,admitted,dropped,shadow_dropped,seconds"
)

func TestEachKindOfFile(t *testing.T) {
	const (
		logged = "1+1 /menu 1 GET /menu 2001:db8::1; 3+1 web /cart 1/1/0 POST /cart?id=4 203.0.113.5"
		series = "0+10 web 15; 0+10 app 3; 10+10 web 20; 10+10 app 2"
	)
	rates := Options{Rates: true}
	for name, c := range map[string]struct {
		text string
		opts Options
		want string
	}{
		"combined": {combinedLog, Options{}, logged},
		"gzipped":  {gzipped(combinedLog), Options{}, logged},
		"junk":     {"starting up\n\n" + combinedLog + `192.0.2.1 - - [20/May/2031:14:00:03 +0200] "\x16\x03" 400 0 "-" "-"`, Options{}, logged + "; skipped 1; skipped 5"},
		"common":   {`192.0.2.1 - - [20/May/2031:12:00:00 +0000] "HEAD /caf\xC3\xA9 HTTP/1.0" 200 -`, Options{}, "0+1 /café 1 HEAD /café 192.0.2.1"},
		"vhost":    {`shop.test:443 192.0.2.1 - - [20/May/2031:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "x"`, Options{}, "0+1 / 1 GET / 192.0.2.1 shop.test:443"},
		"by agent": {combinedLog, Options{Columns: schema.Bucket{Caller: "User-Agent"}, Names: schema.Bucket{Procedure: "/menu"}}, `1+1 A "quoted" agent\ /menu 1 GET /menu 2001:db8::1`},
		"Envoy": {
			`[2031-05-20T12:00:02.900Z] "PUT /a HTTP/2" 200 - 1 2 3 - "10.9.9.9, 192.0.2.1" "x" "id" "shop.test" "10.0.0.1:80"`,
			Options{}, "2+1 /a 1 PUT /a 192.0.2.1 shop.test",
		},
		"Istio": {
			`[2031-05-20T12:00:02.900Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 2 3 2 "-" "x" "id" "shop" "10.0.0.1:80" inbound|80|| 127.0.0.6:1 10.0.0.1:80 10.0.0.7:5000 - default`,
			Options{}, "2+1 /a 1 GET /a 10.0.0.7:5000 shop",
		},
		"a format of one's own": {
			"2031-05-20T12:00:05+00:00 DELETE /a app\n", Options{LineFormat: "$time_iso8601 $request_method $request_uri $http_rpc_caller"}, "5+1 app /a 1 DELETE /a",
		},
		"a last field with spaces": {
			`1937044800 "GET /a HTTP/1.1" 429 zo\xC3\xAB & co #1+`, Options{LineFormat: `$msec "$request" $status $http_rpc_caller`}, "0+1 zoë & co #1+ /a 1/1/0 GET /a",
		},
		"the start of a line": {`1937044800 "GET /a HTTP/1.1" 429 12 more`, Options{LineFormat: `$msec "$request" $status`}, "0+1 /a 1/1/0 GET /a"},
		"a space that shifts fields": {
			"1937044800 GET /a web 429\n1937044800 GET /a my app 429", Options{LineFormat: "$msec $request_method $request_uri $http_rpc_caller $status"},
			"0+1 web /a 1/1/0 GET /a; skipped 2",
		},
		"a credential for a caller": {
			"1937044800.5 GET /a secret\n", Options{LineFormat: "$msec $request_method $uri $http_x_api_key", Columns: schema.Bucket{Caller: "x-api-key"}},
			"0+1 " + schema.Digest("secret") + " /a 1 GET /a",
		},

		"other names":       {"Unit,When,Sum\nCount,2031-05-20 12:00,7.0\nCount,2031-05-20 12:05,9.0\n", Options{}, "0+300 7; 300+300 9"},
		"series in columns": {seriesInColumns, rates, series},
		"series by a column": {
			"Series;Time;Value\nweb;2031-05-20 12:00:00;1,500\nweb;2031-05-20 12:00:10;2\napp;2031-05-20 12:00:00;0,25 req/s\napp;2031-05-20 12:00:10;0,25\n",
			rates, "0+10 web 15; 0+10 app 3; 10+10 web 20; 10+10 app 2",
		},
		"thousands of a rate": {"time,rps\n2031-05-20 12:00:00,\"1,500\"\n2031-05-20 12:00:02,0.5\n", rates, "0+2 3000; 2+2 1"},
		"series out of step":  {"time,caller,n\n1937044800,a,1\n1937044805,b,2\n1937044815,a,3\n1937044820,b,4\n", Options{}, "0+15 a 1; 5+15 b 2; 15+15 a 3; 20+15 b 4"},
		"one of the series":   {seriesInColumns, Options{Rates: true, Names: schema.Bucket{Service: "s", Caller: "app"}}, "0+10 s app 3; 10+10 s app 2"},
		"one name, renamed":   {"time,service,requests\n1937044800,a,1\n1937044801,a,2\n", Options{Names: schema.Bucket{Service: "s"}}, "0+1 s 1; 1+1 s 2"},
		"one series with remarks": {
			"time,requests,client\n1937044800,1,a\n1937044860,2,b\n", Options{Names: schema.Bucket{Caller: "a"}}, "0+60 a 1; 60+60 a 2",
		},
		"a date and a time":      {"Date,Time,Requests\n05/20/2031,12:00 PM,6\n05/20/2031,12:01 PM,7\n", Options{}, "0+60 6; 60+60 7"},
		"a day and an hour":      {"Day,Hour (UTC+2),web\n2031-05-20,14:00,6\n2031-05-20,15:00,7\n", Options{}, "0+3600 6; 3600+3600 7"},
		"a remark like a clock":  {"time,requests,peak time\n2031-05-20,6,9:30\n2031-05-21,7,9:45\n", Options{}, "-43200+86400 6; 43200+86400 7"},
		"an offset":              {"Time (GMT-03:30),n\n2031-05-20 08:30,6\n2031-05-20T12:01:00Z,7\n", Options{}, "0+60 6; 60+60 7"},
		"a time zone":            {"Time (America/Los_Angeles),n\n2031-05-20 05:00,6\n2031-05-20 05:01,7\n", Options{}, "0+60 6; 60+60 7"},
		"a column of time zones": {"Time,tz,n\n2031-05-20 14:00,+02:00,6\n2031-05-20 12:01,UTC,7\n", Options{}, "0+60 6; 60+60 7"},
		"times that need none":   {"Time (PST),n\n1937044800,6\n1937044860,7\n", Options{}, "0+60 6; 60+60 7"},
		"zones":                  {"time,zone,requests\n1937044800,eu/a,6\n1937044800,US/B,1\n1937044860,eu/a,7\n", Options{}, "0+60 eu/a 6; 0+60 us/b 1; 60+60 eu/a 7"},
		"other zones":            {"time,zone,requests\n1937044800,Europe/Oslo,6\n1937044860,Europe/Oslo,7\n", Options{}, "0+60 6; 60+60 7"},
		"rates by the second":    {"Time,Requests/sec\n1937044800,6\n1937044860,7\n", rates, "0+60 360; 60+60 420"},
		"rates by the minute":    {"Time,Requests per minute\n1937044800,6\n1937045100,7\n", Options{}, "0+300 30; 300+300 35"},
		"a longer window":        {"Time,sum(increase(hits[5m]))\n1937044800,50\n1937044860,55\n", Options{}, "0+60 10; 60+60 11"},
		"chosen columns": {
			"from,to,team,hits,errors\n1937044800,1937044860,a,5,1\n1937044860,1937044920,a,6,1\n",
			Options{TimeColumn: "From", ValueColumns: []string{"hits"}, Columns: schema.Bucket{Caller: "team"}}, "0+60 a 5; 60+60 a 6",
		},

		"an export": {strings.ReplaceAll(export, "_", " ") + "\n2031-05-20T12:00:00Z,'=web,/a*,9,5,4,2,60\n", Options{}, "0+60 =web /a* 9/4/2"},
		"an export by zone and rule": {
			export + ",zone,rule\n2031-05-20T12:00:00Z,web,/a,5,5,0,0,1,eu/a,\n2031-05-20T12:00:00Z,web,/a,4,0,4,0,1,eu/a,cap\n",
			Options{}, "0+1 eu/a web /a 5; 0+1 eu/a web /a 4/4/0",
		},
		"an export in JSON": {
			`{"time":"2031-05-20T12:00:00Z","seconds":5,"caller":"'web","procedure":"/a/{id}","zone":"eu/a","rule":"cap","offered":4,"admitted":4,"dropped":0,"shadow_dropped":4}`,
			Options{}, "0+5 eu/a 'web /a/{id} 4/0/4",
		},
	} {
		if got, err := describe(c.text, c.opts); err != nil || got != c.want {
			t.Errorf("%s: %v\ngot  %s\nwant %s", name, err, got, c.want)
		}
	}
}

func TestDoubtsNameTheirFlag(t *testing.T) {
	const line = "\n2031-05-20T12:00:00Z,web,/a,9,5,4,2,60"
	for want, c := range map[string]struct {
		text string
		opts Options
	}{
		`"1.5" is not a whole number; round a count or, if the values are requests a second, give --rates`: {seriesInColumns, Options{}},

		`"rps" seems to hold rates`:                                         {"time,rps\n2031-05-20,5\n2031-05-21,5\n", Options{}},
		`["count" "max"] may hold the requests; name the one with --value-`: {"ts,count,max\n2031-05-20,5,1\n", Options{}},
		`["web" "p99"] may hold the requests`:                               {"ts,web,p99\n2031-05-20,5,1\n", Options{}},
		`"latency" may not hold requests`:                                   {"ts,latency\n2031-05-20,5\n", Options{}},
		`["from" "to"] may hold the time; name the one with --time-column`:  {"from,to,n\n2031-05-20,2031-05-21,1\n", Options{}},
		`["team"] tells series apart, name it with --caller-column`:         {"time,team,n\n2031-05-20,a,1\n2031-05-20,b,1\n", Options{}},
		`--value-column "hits": the columns are ["Time" "web" "app"]`:       {seriesInColumns, Options{ValueColumns: []string{"hits"}}},
		`no caller "wbe", but has such as ["web" "app"]`:                    {seriesInColumns, Options{Rates: true, Names: schema.Bucket{Caller: "wbe"}}},
		`f:2: "1,500" may be thousands or a fraction`:                       {"time;rps\n2031-05-20;1,500\n2031-05-21;2\n", Options{Rates: true}},
		"the log's fields are bytes, http_referer":                          {combinedLog, Options{Columns: schema.Bucket{Caller: "team"}}},
		`f:2: "47546.4" is not a time`:                                      {"timestamp,value\n47546.4,5\n", Options{}},
		"leave out --rates":                                                 {combinedLog, Options{Rates: true}},
		"no line at its start fits --line-format":                           {combinedLog, Options{LineFormat: "$remote_addr"}},
		"another mark before each $field":                                   {combinedLog, Options{LineFormat: "$uri$args"}},
		"f:1: 2041-05-20T12:00:03Z is over a year after line 2":             {strings.Replace(combinedLog, "2031", "2041", 1), Options{}},
		"unexpected EOF": {gzipped(combinedLog)[:60], Options{}},
		"f:3: 2031-05-20T12:00:00Z is also on line 2": {export + line + line, Options{}},
		"f:2: more requests were dropped":             {export + strings.Replace(line, ",9,", ",3,", 1), Options{}},
		"takes a later grl":                           {`{"grl_slice":2}`, Options{}},
		"f:2: no line before this one names bucket 1": {`{"grl_slice":1}` + "\n" + `{"time":"2031-05-20T12:00:00Z","buckets":[1],"offered":[1]}`, Options{}},
	} {
		if _, err := describe(c.text, c.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestNoColumnIsMisreadInSilence(t *testing.T) {
	for _, c := range []struct{ header, first, second, want string }{
		{"Time,web,app", "6,950", "6,1.3 K", `f:3: column "app": "1.3 K" has been rounded`},
		{"Time,web,app", "6,1.2K req/s", "6,1.3K req/s", `f:2: column "app": "1.2K req/s" has been rounded`},
		{"Time,web,app", "6,#REF!", "6,#REF!", `f:2: column "app": "#REF!" is not a count`},
		{"Time,web,app", "6,down", "6,5", `f:2: column "app": "down" is not a count`},
		{"Time,web,web", "6,1", "6,1", `f:1: two columns are called "web"`},
		{"Time,Requests/sec", "6", "6", "give --rates"},
		{"Time,web (req/s),app (req/s)", "6,1", "6,1", "give --rates"},
		{"Time,sum(rate(http_requests_total[5m]))", "6", "6", "give --rates"},
		{"Time,web rpm,app rps", "6,1", "6,1", "different units"},
		{"Time,Unit,Value", "Count/Second,6", "Count/Second,6", "give --rates"},
		{"Time (Europe/Olso),requests", "6", "6", "unknown time zone Europe/Olso"},
		{"Time (PST),requests", "6", "6", `times are "PST"`},
		{"local_time,requests", "6", "6", `times are "local"`},
	} {
		text := fmt.Sprintf("%s\n2031-05-20 12:00,%s\n2031-05-20 12:01,%s\n", c.header, c.first, c.second)
		if _, err := describe(text, Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.header, err, c.want)
		}
	}
}

func TestALongLogInAnyOrderIsSortedAndNotHeld(t *testing.T) {
	const lines, seconds = 30_000, 1000
	t.Setenv("TMPDIR", t.TempDir())
	var log bytes.Buffer
	for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(lines) {
		fmt.Fprintf(&log, "%d GET /%0100d\n", noon.Unix()+int64(n%seconds), i)
	}
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := heap()
	f, err := Parse("f", bytes.NewReader(log.Bytes()), Options{LineFormat: "$msec $request_method $uri"})
	if err != nil {
		t.Fatal(err)
	}
	var last Record
	count := 0
	for r, err := range f.Records() {
		if err != nil || r.Time.Before(last.Time) || r.Time.Equal(last.Time) && r.Line <= last.Line || r.Request.Target != fmt.Sprintf("/%0100d", r.Line-1) {
			t.Fatalf("%+v follows %+v; error %v", r, last, err)
		}
		if last, count = r, count+1; count == lines/2 {
			if held := heap() - before; held > int64(log.Len())/10 {
				t.Errorf("%d bytes are held", held)
			}
		}
	}
	f.Close()
	if left, _ := os.ReadDir(os.TempDir()); count != lines || len(left) > 0 {
		t.Errorf("read %d lines, and left %v", count, left)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(combinedLog, "", false)
	f.Add("1937044800 GET /a", "$msec $request_method $uri", false)
	f.Add(seriesInColumns, "", true)
	f.Add(`{"grl_slice":1}
{"bucket":1,"service":"a"}
{"time":"2031-05-20T12:00:00Z","seconds":2,"buckets":[1],"offered":[2],"dropped":[1]}`, "", false)
	f.Fuzz(func(t *testing.T, text, format string, rates bool) {
		file, err := Parse("f", strings.NewReader(text), Options{LineFormat: format, Rates: rates})
		if err != nil {
			return
		}
		defer file.Close()
		var last time.Time
		for r, err := range file.Records() {
			if err == nil && (r.Time.Before(last) || r.Interval < time.Second || r.Dropped+r.ShadowDropped > r.Requests) {
				t.Fatalf("%+v follows %v", r, last)
			}
			last = r.Time
		}
	})
}
