package main

import "github.com/grl/grl/loadtest/replay"

// layoutFlags say how to read a file of traffic, for grl replay and grl history import.
type layoutFlags struct {
	Rates           bool     `group:"Reading the file" help:"The values of a CSV file are requests a second, not counts."`
	TimeColumn      string   `group:"Reading the file" placeholder:"NAME" help:"Column that holds the time."`
	ValueColumn     []string `group:"Reading the file" sep:"none" placeholder:"NAME" help:"Column that holds the requests. Repeat it to take each column for a caller."`
	ServiceColumn   string   `group:"Reading the file" placeholder:"NAME" help:"Column, label or log field that names the service."`
	CallerColumn    string   `group:"Reading the file" placeholder:"NAME" help:"Column, label or log field that names the caller, such as remote_addr or http_user_agent."`
	ProcedureColumn string   `group:"Reading the file" placeholder:"NAME" help:"Column, label or log field that names the procedure."`
	LineFormat      string   `group:"Reading the file" placeholder:"FORMAT" help:"An access log's own format, written as for nginx's log_format."`
	Route           []string `group:"Reading the file" placeholder:"PATTERN" help:"Count the logged requests that match /users/{id} or 'POST /orders' as one procedure. May be repeated."`
}

func (f *layoutFlags) layout(trustedProxies []string) *replay.Layout {
	return &replay.Layout{
		TimeColumn: f.TimeColumn, ValueColumns: f.ValueColumn,
		ServiceColumn: f.ServiceColumn, CallerColumn: f.CallerColumn, ProcedureColumn: f.ProcedureColumn,
		LineFormat: f.LineFormat, Routes: f.Route, TrustedProxies: trustedProxies,
	}
}
