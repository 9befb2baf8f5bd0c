package grlgrpc

import (
	"encoding/base64"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/internal/point"
)

// describe gives a call as a proxy between its two ends sees it.
func describe(p *point.Point, caller, method string) point.Request {
	return point.Request{Caller: caller, Procedure: p.Procedure(nil, http.MethodPost, method), Method: http.MethodPost, Target: method}
}

// headerOf gives metadata as such a proxy sees it.
func headerOf(md metadata.MD) http.Header {
	h := make(http.Header, len(md))
	for key, values := range md {
		for _, value := range values {
			if strings.HasSuffix(key, "-bin") {
				value = base64.RawStdEncoding.EncodeToString([]byte(value))
			}
			h.Add(key, value)
		}
	}
	return h
}

func refusal(a enforcement.Answer) (metadata.MD, error) {
	facts, trailers := http.Header{}, metadata.MD{}
	message := httprpc.SetAnswer(facts, a, true)
	for key, values := range facts {
		trailers.Set(key, values...)
	}
	return trailers, status.Error(codes.ResourceExhausted, message)
}

// withBalance returns md or, if an allowed call met a quota, a copy that tells of it.
func withBalance(md metadata.MD, a enforcement.Answer) metadata.MD {
	if a.Quota.Rule == "" {
		return md
	}
	md = md.Copy()
	facts := http.Header{httprpc.PolicyHeader: md.Get(httprpc.PolicyHeader), httprpc.BalanceHeader: md.Get(httprpc.BalanceHeader)}
	httprpc.SetAnswer(facts, a, true)
	for key, values := range facts {
		md.Set(key, values...)
	}
	return md
}
