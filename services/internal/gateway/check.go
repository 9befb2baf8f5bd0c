package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
)

const (
	maxBodyBytes  = 64 << 10
	maxAttributes = 64
	bodyTimeout   = 5 * time.Second
)

// direct guards an endpoint whose caller chooses every name and cost. A forward-auth
// request, or a page in a browser, would hand that choice to a stranger.
func direct(next http.HandlerFunc) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only on a closed connection
		switch {
		case r.Header[uriHeader] != nil:
			http.Error(w, "this is not for forward-auth, which asks "+checkPath+"<service>", http.StatusBadRequest)
		case r.Method != http.MethodPost:
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "want a POST of JSON", http.StatusMethodNotAllowed)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			next(w, r)
		}
	}))
}

func refuseBody(w http.ResponseWriter, err error) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the body is larger than %d KiB", maxBodyBytes>>10), http.StatusRequestEntityTooLarge)
		return
	}
	http.Error(w, err.Error(), http.StatusBadRequest)
}

// httpCheck answers services that ask for themselves, in JSON.
type httpCheck struct {
	limiter *enforcement.Limiter
	namer   *httprpc.Namer
	answers answers
}

type checkRequest struct {
	Service    string                    `json:"service"`
	Caller     string                    `json:"caller"`
	Procedure  string                    `json:"procedure"`
	Attributes map[string]attributeValue `json:"attributes"`
	Cost       *float64                  `json:"cost"`
}

// An attributeValue may be given as a number or a boolean, as an id or a flag often is.
type attributeValue string

func (v *attributeValue) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{', '[':
		return errors.New("an attribute's value must be text, a number or a boolean")
	case '"', 'n':
		return json.Unmarshal(data, (*string)(v))
	}
	*v = attributeValue(data)
	return nil
}

type checkAnswer struct {
	Allowed    bool        `json:"allowed"`
	Rule       string      `json:"rule,omitempty"`
	RetryAfter float64     `json:"retry_after,omitempty"`
	Quota      *checkQuota `json:"quota,omitempty"`
}

type checkQuota struct {
	Rule  string  `json:"rule"`
	Count int64   `json:"count"`
	Left  int64   `json:"left"`
	Reset float64 `json:"reset"`
}

func (c *httpCheck) check(w http.ResponseWriter, r *http.Request) {
	req, attributes, ok := c.read(w, r, false)
	if !ok {
		return
	}
	part := enforcement.Part{Caller: req.Caller, Procedure: req.Procedure, Cost: req.Cost, Peek: req.Cost == 0}
	a := c.limiter.CheckParts(context.WithoutCancel(r.Context()), req.Service, []enforcement.Part{part}, []enforcement.Attributes{attributes})[0]
	c.answers.count(a.Allowed)
	httprpc.SetAnswer(w.Header(), a, false)
	w.Header().Set("Content-Type", "application/json")
	body := checkAnswer{Allowed: a.Allowed}
	if q := a.Quota; q.Rule != "" {
		body.Quota = &checkQuota{Rule: q.Rule, Count: q.Count, Left: q.Left, Reset: math.Ceil(q.Reset.Seconds())}
	}
	if !a.Allowed {
		body.Rule, body.RetryAfter = a.Rule, max(1, math.Ceil(a.RetryAfter.Seconds()))
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_ = json.NewEncoder(w).Encode(body) // a client that has gone needs no answer
}

func (c *httpCheck) charge(w http.ResponseWriter, r *http.Request) {
	if req, attributes, ok := c.read(w, r, true); ok {
		c.limiter.Charge(req, attributes)
		w.WriteHeader(http.StatusNoContent)
	}
}

// read answers a body that is at fault itself.
func (c *httpCheck) read(w http.ResponseWriter, r *http.Request, needsCost bool) (_ enforcement.Request, _ enforcement.Attributes, ok bool) {
	body, err := decodeCheck(r.Body, needsCost)
	if err != nil {
		c.answers.invalid.Inc()
		refuseBody(w, err)
		return enforcement.Request{}, nil, false
	}
	c.limiter.Follow(body.Service, rulesWait)
	attributes := make(enforcement.Attributes, len(body.Attributes))
	for name, value := range body.Attributes {
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "header.") {
			name = lower
		}
		attributes[name] = string(value)
	}
	req := enforcement.Request{Service: body.Service, Caller: body.Caller, Procedure: body.Procedure, Cost: 1}
	if strings.HasPrefix(req.Procedure, "/") {
		req.Procedure = c.namer.Procedure(nil, strings.ToUpper(attributes[string(schema.AttributeMethod)]), req.Procedure)
	}
	if body.Cost != nil {
		req.Cost = uint32(*body.Cost)
	}
	return req, attributes, true
}

func decodeCheck(r io.Reader, needsCost bool) (body checkRequest, err error) {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, fmt.Errorf("want a JSON object with service, caller, procedure, attributes and cost: %w", err)
	}
	switch cost := body.Cost; {
	case decoder.More():
		return body, errors.New("want one JSON object, and nothing after it")
	case len(body.Attributes) > maxAttributes:
		return body, fmt.Errorf("%d attributes: the most is %d", len(body.Attributes), maxAttributes)
	case cost == nil && needsCost:
		return body, errors.New("cost is missing")
	case cost != nil && (*cost < 0 || *cost > math.MaxUint32 || *cost != math.Trunc(*cost)):
		return body, fmt.Errorf("cost %v: want a whole number from 0 to %d", *cost, uint32(math.MaxUint32))
	}
	return body, httprpc.CheckService(body.Service)
}
