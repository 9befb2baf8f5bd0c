package schema

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestQuotasAreReadAsTyped(t *testing.T) {
	for fields, want := range map[string]string{
		"quota: 10/min":                        "10/min [] map[]",
		"quota: 10 / Minute":                   "10/min [] map[]",
		"quota: 10r/m":                         "10/min [] map[]",
		"quota: 1,000 requests per hour":       "1000/h [] map[]",
		"quota: 100_000 a day":                 "100000/day [] map[]",
		"quota: 5 every 15 minutes":            "5/15m [] map[]",
		"quota: 5/1h30m":                       "5/90m [] map[]",
		"quota: 5/24h":                         "5/day [] map[]",
		"quota: 5/mo":                          "5/month [] map[]",
		"quota: 5/1 week":                      "5/7d [] map[]",
		"quota: 0/366d":                        "0/366d [] map[]",
		"quota: 1/s;per: Address":              "1/s [address] map[]",
		"quota: 1/s;per: [Header.X-Plan]":      "1/s [header.x-plan] map[]",
		"quota: 1/s;per: [query.ID, tenant]":   "1/s [query.ID tenant] map[]",
		"quota: 1/s;match: {method: post}":     "1/s [] map[method:[POST]]",
		"quota: 1/s;match: {host: A.Example}":  "1/s [] map[host:[a.example]]",
		"quota: 1/s;match: {query.v: 1.10}":    "1/s [] map[query.v:[1.10]]",
		"quota: 1/s;match: {query.token: abc}": "1/s [] map[query.token:[sha256:ba7816bf8f01cfea414140de5dae2223]]",
	} {
		sets, err := ParseRules("f.yaml", []byte(oneRule(strings.Split(fields, ";")...)))
		if err != nil {
			t.Errorf("%s: %v", fields, err)
		} else if q := sets[0].Rules[0].Quota; fmt.Sprint(q, q.Per, q.Match) != want {
			t.Errorf("%s: got %v %v %v, want %s", fields, q, q.Per, q.Match, want)
		}
	}
}

func TestBadQuotasAndExceptionsNameFileLineAndCause(t *testing.T) {
	for fields, want := range map[string]string{
		"limit: 5;quota: 5/min":                   "5: quota: a rule is a limit or a quota, not both",
		"limit: 0;quota: 5/min":                   "5: quota: a rule is a limit or a quota, not both",
		"quota: 5/min;shed: fair":                 "5: shed: only a limit takes this",
		"quota: 5/min;priority: {callers: a}":     "5: priority: only a limit takes this",
		"limit: 5;match: {method: GET}":           "5: match: only a quota looks at attributes",
		"limit: 5;except: {match: {method: GET}}": "5: except: only a quota looks at attributes",
		"limit: 5;per: [address]":                 "5: per: a limit is for each caller or each procedure",
		"limit: 5;except: [{}]":                   "5: except: an exception needs callers",
		"quota: 5/min;per: [adress]":              `5: per: unknown attribute "adress"; did you mean address?`,
		"quota: 5/min;per: ip":                    `5: per: unknown attribute "ip"; did you mean address?`,
		"quota: 5/min;per: X-Api-Key":             `5: per: unknown attribute "X-Api-Key"; did you mean header.x-api-key?`,
		"quota: 5/min;per: cookie.id":             `5: per: unknown attribute "cookie.id"`,
		"quota: 5/min;per: [host, Host]":          `5: per: the attribute "host" is given twice`,
		"quota: 5/min;match: {address: office}":   `5: match: "office" is not an address`,
		"quota: 5/0s":                             "4: quota: a window of 0s cannot be counted",
		"quota: 5/500ms":                          "4: quota: a window of 500ms cannot be counted",
		"quota: 5/367d":                           "4: quota: a window of 367d cannot be counted",
		"quota: 5/fortnight":                      `4: quota: "fortnight" is not a window`,
		"quota: 5":                                `4: quota: "5" needs a count and a window`,
		"quota: 1.5/min":                          `4: quota: "1.5" is not a whole number`,
		"quota: -1/min":                           "4: quota: the count must be a plain number",
		"quota: 1e15/min":                         "4: quota: the count is out of range",
		"limit: 100000/day":                       `4: limit: a limit holds in each second, and "100000/day" is 1.16 a second; write it as a quota`,
		"limit: 7200/h":                           `4: limit: a limit holds in each second, and "7200/h" is 2 a second; write it as a quota`,
	} {
		_, err := ParseRules("f.yaml", []byte(oneRule(strings.Split(fields, ";")...)))
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml:"+want) {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
	}
}

func TestWindowsAreAlignedToUTC(t *testing.T) {
	// A Tuesday, and already 1 March where this clock is.
	at := time.Date(2028, 3, 1, 8, 59, 59, 0, time.FixedZone("", 9*3600))
	for window, want := range map[Window]string{
		Second:      "2028-02-29 23:59:59 2028-03-01 00:00:00",
		15 * Minute: "2028-02-29 23:45:00 2028-03-01 00:00:00",
		Day:         "2028-02-29 00:00:00 2028-03-01 00:00:00",
		Week:        "2028-02-28 00:00:00 2028-03-06 00:00:00",
		Month:       "2028-02-01 00:00:00 2028-03-01 00:00:00",
		Year:        "2028-01-01 00:00:00 2029-01-01 00:00:00",
	} {
		start, end := window.Around(at)
		next, _ := window.Around(end)
		if got := start.Format(time.DateTime) + " " + end.Format(time.DateTime); got != want || !next.Equal(end) {
			t.Errorf("%v: got %s and then %v, want %s", window, got, next, want)
		}
	}
}
