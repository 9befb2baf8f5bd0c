package trace

import (
	"encoding/binary"
	"math"
	"net/http"
	"time"

	"github.com/grl/grl/schema"
)

// appendTo encodes a record for the spool, which never outlives the process.
func (r *Record) appendTo(data []byte) []byte {
	numbers := func(all ...uint64) {
		for _, n := range all {
			data = binary.AppendUvarint(data, n)
		}
	}
	texts := func(all ...string) {
		for _, s := range all {
			data = append(binary.AppendUvarint(data, uint64(len(s))), s...)
		}
	}
	var leadIn uint64
	if r.LeadIn {
		leadIn = 1
	}
	numbers(uint64(r.Time.UnixNano()), uint64(r.Interval/time.Second), r.Requests, r.Dropped, r.ShadowDropped, leadIn, uint64(r.Line),
		math.Float64bits(r.rate.value), uint64(r.rate.doubt))
	texts(r.Service, r.Caller, r.Procedure, string(r.Zone), r.rule)
	if q := r.Request; q != nil {
		texts(q.Method, q.Target, q.Host, q.Address)
		for name := range q.Header {
			texts(name, q.Header.Get(name))
		}
	}
	return data
}

func decodeRecord(data []byte) Record {
	number := func() uint64 {
		n, size := binary.Uvarint(data)
		data = data[size:]
		return n
	}
	text := func() string {
		size := number()
		s := string(data[:size])
		data = data[size:]
		return s
	}
	r := Record{
		Time: time.Unix(0, int64(number())).UTC(), Interval: time.Duration(number()) * time.Second,
		Requests: number(), Dropped: number(), ShadowDropped: number(), LeadIn: number() == 1, Line: int(number()),
		rate:   rate{math.Float64frombits(number()), byte(number())},
		Bucket: schema.Bucket{Service: text(), Caller: text(), Procedure: text()}, Zone: schema.Zone(text()), rule: text(),
	}
	if len(data) > 0 {
		r.Request = &Request{Method: text(), Target: text(), Host: text(), Address: text(), Header: http.Header{}}
	}
	for len(data) > 0 {
		name := text()
		r.Request.Header[name] = []string{text()}
	}
	return r
}
