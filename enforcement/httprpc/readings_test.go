package httprpc

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestOnlyWhatQuotasNeedIsRead(t *testing.T) {
	namer := newNamer(t, Naming{Routes: []string{"/users/{id}"}})
	r := Request{
		Method: "PUT", Host: "maps.example", Target: "http://maps.example//users/7?page=2&q=a+b%21", Peer: "192.0.2.1:4000",
		Header: http.Header{"X-Plan": {"free"}, "Cookie": {"a=b"}},
	}
	want := Readings{{
		"method": "PUT", "host": "maps.example", "header.host": "maps.example", "path": "//users/7", "address": "192.0.2.1",
		"header.x-plan": "free", "query.q": "a b!",
	}}
	needs := map[string]bool{"caller": true, "user": true, "header.absent": true, "query.absent": true}
	for name := range want[0] {
		needs[name] = false
	}
	if got := namer.Readings(needs, r); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if n := testing.AllocsPerRun(10, func() { namer.Readings(nil, r) }); n != 0 {
		t.Errorf("%v allocations for a service with no quota", n)
	}
}

// readAs returns the values that an attribute has in the readings of r.
func readAs(t *testing.T, attribute string, r Request) (values []string) {
	for _, reading := range newNamer(t, Naming{}).Readings(map[string]bool{attribute: true}, r) {
		values = append(values, reading[attribute])
	}
	slices.Sort(values)
	return values
}

func TestNoSpellingOfAParameterHidesItsValue(t *testing.T) {
	for want, queries := range map[string][]string{
		"k":   {"api_key=k", "api%5Fkey=%6b", "%zz=1&api_key=k", "api_key=k&api_key=k&API_KEY=k"},
		"j k": {"api_key=j&api_key=k", "api_key=k&api_key=j&api_key=k", "api_key=j&api.key=k"},
		// Some servers find none, so an exception for the value must not hold.
		" k":               {"API_KEY=k", "api.key=k", "api+key=k", "api[key=k", "+api_key=k", "api_key%00x=k", "api_key[]=k", "a=1;api_key=k", "api_key&api_key=k"},
		"k k;j":            {"api_key=k;j"},
		"k k#j":            {"api_key=k#j"},
		"":                 {"", "api-key=k", "xapi_key=k", "a=api_key=k"},
		ambiguous + " 1 9": {"api_key=" + strings.Join(strings.Split("123456789", ""), "&api_key=")},
	} {
		for _, query := range queries {
			if got := strings.Join(readAs(t, "query.api_key", Request{Target: "/?" + query}), " "); got != want {
				t.Errorf("%q is read as %q, want %q", query, got, want)
			}
		}
	}
}

func TestNoSpellingOfAHeaderHidesItsValue(t *testing.T) {
	for want, headers := range map[string][]http.Header{
		"k":              {{"X-Api-Key": {"k"}}, {"x-api-key": {" k\t", "k"}}, {"X-Api-Key": {"k"}, "X_api_key": {"k"}}},
		"j k":            {{"X-Api-Key": {"j", "k"}}},
		" k":             {{"X_api_key": {"k"}}, {"X.api-key": {"k"}}, {"X-Api-Key": {"", "k"}}},
		ambiguous + " k": {{"X-Api-Key": {"k"}, "X_api_key": {"victim"}}},
	} {
		for _, h := range headers {
			if got := strings.Join(readAs(t, "header.x-api-key", Request{Header: h}), " "); got != want {
				t.Errorf("%q is read as %q, want %q", h, got, want)
			}
		}
	}
	for value, want := range map[string]string{"BEARER  k": "Bearer k", "basic\tk": "Basic k", "token  K": "token K", "k": "k"} {
		if got := readAs(t, "header.authorization", Request{Header: http.Header{"Authorization": {value}}}); !slices.Equal(got, []string{want}) {
			t.Errorf("%q is read as %q, want %q", value, got, want)
		}
	}
}

func TestRepeatedValuesAreReadInEveryCombination(t *testing.T) {
	readings := newNamer(t, Naming{}).Readings(map[string]bool{"query.a": false, "query.b": true, "method": false}, Request{Method: "GET", Target: "/?a=1&a=2&b=x&b=y"})
	var got []string
	for _, r := range readings {
		got = append(got, r["method"]+r["query.a"]+r["query.b"])
	}
	if slices.Sort(got); !slices.Equal(got, []string{"GET1x", "GET1y", "GET2x", "GET2y"}) {
		t.Errorf("got %q", got)
	}
}
