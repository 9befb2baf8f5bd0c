package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	envoycore "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
)

// Extras are the parts of an answer to Envoy that envoyproxy/ratelimit also gives only
// when told to. Commands embed them as flags.
type Extras struct {
	LimitHeaders    []string `group:"Envoy" placeholder:"LIMIT,REMAINING,RESET" help:"Also give the nearest quota in three plain headers with these names."`
	DynamicMetadata bool     `group:"Envoy" help:"Return the descriptors, and the metadata of their quotas, as Envoy's dynamic metadata."`
}

func (x Extras) check() (err error) {
	if n := len(x.LimitHeaders); n != 0 && n != 3 {
		return fmt.Errorf("--limit-headers has %d names: want three, as in RateLimit-Limit,RateLimit-Remaining,RateLimit-Reset", n)
	}
	for _, name := range x.LimitHeaders {
		if name == "" {
			return errors.New("--limit-headers has an empty name")
		}
		err = errors.Join(err, httprpc.CheckHeader(name))
	}
	return err
}

type descriptorStatus = rls.RateLimitResponse_DescriptorStatus

// Responses share these, and nothing writes to them.
var (
	statusOK        = &descriptorStatus{Code: rls.RateLimitResponse_OK}
	statusUnlimited = &descriptorStatus{Code: rls.RateLimitResponse_OK, LimitRemaining: math.MaxUint32}
	statusOverLimit = &descriptorStatus{Code: rls.RateLimitResponse_OVER_LIMIT, DurationUntilReset: durationpb.New(time.Second)}
)

func (x Extras) response(req *rls.RateLimitRequest, questions []question) *rls.RateLimitResponse {
	res := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK, Statuses: make([]*descriptorStatus, len(questions))}
	nearest := &questions[0].answer
	for i := range questions {
		res.Statuses[i] = questions[i].status()
		if a := &questions[i].answer; graver(a, nearest) {
			nearest = a
		}
	}
	if !nearest.Allowed {
		res.OverallCode = rls.RateLimitResponse_OVER_LIMIT
	}
	res.ResponseHeadersToAdd = append(answerHeaders(nearest), x.limitHeaders(res.Statuses)...)
	if x.DynamicMetadata {
		res.DynamicMetadata = dynamicMetadata(req, questions)
	}
	return res
}

// graver puts a refusal first, then a longer wait, and then less left.
func graver(a, b *enforcement.Answer) bool {
	if !a.Allowed || !b.Allowed {
		return !a.Allowed && (b.Allowed || a.RetryAfter > b.RetryAfter)
	}
	return a.Quota.Rule != "" && (b.Quota.Rule == "" || a.Quota.Left < b.Quota.Left)
}

func (q *question) balance() enforcement.Balance { return cmp.Or(q.answer.Quota, q.Unenforced) }

func (q *question) status() *descriptorStatus {
	b := q.balance()
	switch {
	case !q.answer.Allowed && q.answer.Quota.Rule == "":
		return statusOverLimit
	case b.Rule == "":
		return statusOK
	case b.Count == schema.Unlimited:
		return statusUnlimited
	}
	s := &descriptorStatus{
		Code:               rls.RateLimitResponse_OK,
		CurrentLimit:       &rls.RateLimitResponse_RateLimit{RequestsPerUnit: uint32(min(b.Count, math.MaxUint32)), Unit: unitOf(b.Window)},
		LimitRemaining:     uint32(min(b.Left, math.MaxUint32)),
		DurationUntilReset: &durationpb.Duration{Seconds: max(1, int64((b.Reset+time.Second-1)/time.Second))},
	}
	if !q.answer.Allowed {
		s.Code, s.LimitRemaining = rls.RateLimitResponse_OVER_LIMIT, 0
	}
	return s
}

// unitOf returns UNKNOWN for a window that the protocol has no word for, such as 15m.
func unitOf(window time.Duration) rls.RateLimitResponse_RateLimit_Unit {
	const day = 24 * time.Hour
	switch window {
	case time.Second:
		return rls.RateLimitResponse_RateLimit_SECOND
	case time.Minute:
		return rls.RateLimitResponse_RateLimit_MINUTE
	case time.Hour:
		return rls.RateLimitResponse_RateLimit_HOUR
	case day:
		return rls.RateLimitResponse_RateLimit_DAY
	case 7 * day:
		return rls.RateLimitResponse_RateLimit_WEEK
	case 28 * day, 29 * day, 30 * day, 31 * day:
		return rls.RateLimitResponse_RateLimit_MONTH
	case 365 * day, 366 * day:
		return rls.RateLimitResponse_RateLimit_YEAR
	}
	return rls.RateLimitResponse_RateLimit_UNKNOWN
}

func answerHeaders(a *enforcement.Answer) (list []*envoycore.HeaderValue) {
	if a.Allowed && a.Quota.Rule == "" {
		return nil
	}
	h := make(http.Header, 4)
	httprpc.SetAnswer(h, *a, false)
	for _, name := range [...]string{"Retry-After", httprpc.RuleHeader, httprpc.PolicyHeader, httprpc.BalanceHeader} {
		for _, value := range h[name] {
			list = append(list, &envoycore.HeaderValue{Key: name, Value: value})
		}
	}
	return list
}

func (x Extras) limitHeaders(statuses []*descriptorStatus) []*envoycore.HeaderValue {
	if len(x.LimitHeaders) == 0 {
		return nil
	}
	var nearest *descriptorStatus
	for _, s := range statuses {
		if s.GetCurrentLimit() != nil &&
			(nearest == nil || s.GetLimitRemaining() < nearest.GetLimitRemaining() || s.GetCode() == rls.RateLimitResponse_OVER_LIMIT) {
			nearest = s
		}
	}
	if nearest == nil {
		return nil
	}
	return []*envoycore.HeaderValue{
		{Key: x.LimitHeaders[0], Value: strconv.FormatUint(uint64(nearest.GetCurrentLimit().GetRequestsPerUnit()), 10)},
		{Key: x.LimitHeaders[1], Value: strconv.FormatUint(uint64(nearest.GetLimitRemaining()), 10)},
		{Key: x.LimitHeaders[2], Value: strconv.FormatInt(nearest.GetDurationUntilReset().GetSeconds(), 10)},
	}
}

type fields = map[string]*structpb.Value

// dynamicMetadata has the shape that envoyproxy/ratelimit gives it.
func dynamicMetadata(req *rls.RateLimitRequest, questions []question) *structpb.Struct {
	descriptors, metadata := new(structpb.ListValue), &structpb.Struct{Fields: fields{}}
	for i := range questions {
		descriptors.Values = append(descriptors.Values, questions[i].describe())
		for _, text := range questions[i].Metadata {
			if own := new(structpb.Struct); own.UnmarshalJSON(text) == nil { // the rule was checked
				fillIn(metadata, own)
			}
		}
	}
	all := fields{"domain": structpb.NewStringValue(req.GetDomain()), "descriptors": structpb.NewListValue(descriptors)}
	if hits := req.GetHitsAddend(); hits != 0 {
		all["hitsAddend"] = structpb.NewNumberValue(float64(hits))
	}
	if len(metadata.GetFields()) > 0 {
		all["metadata"] = structpb.NewStructValue(metadata)
	}
	return &structpb.Struct{Fields: all}
}

func (q *question) describe() *structpb.Value {
	entries := new(structpb.ListValue)
	for _, e := range q.Entries {
		entries.Values = append(entries.Values, structpb.NewStringValue(e.Key+"="+e.Value))
	}
	all := fields{"entries": structpb.NewListValue(entries)}
	if limit := q.sent.GetLimit(); limit != nil {
		all["limit"] = structpb.NewStringValue(limit.String())
	}
	if hits := q.sent.GetHitsAddend(); hits != nil {
		all["hitsAddend"] = structpb.NewNumberValue(float64(hits.GetValue()))
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: all})
}

// fillIn adds, at every depth, what a struct does not have yet.
func fillIn(to, from *structpb.Struct) {
	for key, value := range from.GetFields() {
		if have, taken := to.Fields[key]; !taken {
			to.Fields[key] = value
		} else if inner := have.GetStructValue(); len(inner.GetFields()) > 0 {
			fillIn(inner, value.GetStructValue())
		}
	}
}
