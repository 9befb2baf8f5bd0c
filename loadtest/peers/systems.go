package main

import (
	"fmt"
	"slices"

	"github.com/grl/grl/loadtest/peers/caller"
)

// fleet is how many callers share a limit, and how many nodes Gubernator has.
const fleet = 3

// A system is a running limiter, set to hold each key to caller.Limit.
// docs/internals/benchmarks.md gives the reason for each setting.
type system struct {
	name             string
	callers, servers []*process
}

func (l *lab) actors(n int, part, port string) (callers []*process) {
	for range n {
		callers = append(callers, l.caller("actor", part, loopback(port)))
	}
	return callers
}

func (l *lab) noLimiter() system {
	return system{name: "no limiter", callers: l.actors(fleet, "none", "0")}
}

func (l *lab) floor() system {
	port := l.port()
	server := l.server(port, l.command("actor", "floor", loopback(port)))
	return system{"floor", l.actors(1, "rls", port), []*process{server}}
}

// controlPlane is all of grl standalone, history and console included.
func (l *lab) controlPlane() (_ *process, natsPort string) {
	return l.controlPlaneWith(fmt.Sprintf("{service: %s, rules: [{name: each-caller, per: caller, limit: %d}]}", caller.Service, caller.Limit))
}

func (l *lab) controlPlaneWith(rules string) (_ *process, natsPort string) {
	natsPort, admin := l.port(), l.port()
	l.write(natsPort+".yaml", rules)
	return l.server(admin, l.command("grl", "standalone", "--rules="+natsPort+".yaml", "--data=grl-"+natsPort,
		"--nats-listen="+loopback(natsPort), "--listen="+loopback(admin), "--monitor-listen=")), natsPort
}

func (l *lab) grlLibrary() system {
	plane, natsPort := l.controlPlane()
	return system{"GRL", l.actors(fleet, "grl", natsPort), []*process{plane}}
}

func (l *lab) grlGateway() system {
	plane, natsPort := l.controlPlane()
	gateway, port := l.gateway(natsPort, "--service="+caller.Service)
	return system{"GRL", l.actors(1, "rls", port), []*process{plane, gateway}}
}

func (l *lab) gateway(natsPort string, flags ...string) (_ *process, port string) {
	port = l.port()
	return l.server(port, l.command("grl", slices.Concat([]string{"gateway", "--zone=us/a",
		"--nats=nats://" + loopback(natsPort), "--grpc-listen=" + loopback(port), "--listen=" + loopback("0")}, flags)...)), port
}

func (l *lab) redis() (_ *process, port string) {
	port = l.port()
	return l.server(port, l.command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no")), port
}

func (l *lab) redisRate() system {
	redis, port := l.redis()
	return system{"redis_rate", l.actors(fleet, "redis_rate", port), []*process{redis}}
}

// Settings of envoyproxy/ratelimit that its README advises.
const (
	localCache = "LOCAL_CACHE_SIZE_IN_BYTES=10000000"
	pipelining = "REDIS_PIPELINE_WINDOW=150us"
)

// ratelimitConfig is the folder that envoyproxy/ratelimit reads.
const ratelimitConfig = "ratelimit/config"

func (l *lab) limitEachCaller(unit string, count int) {
	l.write(ratelimitConfig+"/limits.yaml",
		fmt.Sprintf("{domain: %s, descriptors: [{key: caller, rate_limit: {unit: %s, requests_per_unit: %d}}]}", caller.Service, unit, count))
}

func (l *lab) ratelimit(name string, callers int, settings ...string) system {
	l.limitEachCaller("second", caller.Limit)
	return l.ratelimitAsWritten(name, callers, settings...)
}

// ratelimitAsWritten runs on whatever is in ratelimitConfig.
func (l *lab) ratelimitAsWritten(name string, callers int, settings ...string) system {
	servers, port := l.ratelimitServer(settings...)
	return system{name, l.actors(callers, "rls", port), servers}
}

func (l *lab) ratelimitServer(settings ...string) (withRedis []*process, port string) {
	redis, redisPort := l.redis()
	port = l.port()
	cmd := l.command("service_cmd")
	cmd.Env = slices.Concat(cmd.Env, settings, []string{
		"GRPC_HOST=127.0.0.1", "GRPC_PORT=" + port, "HOST=127.0.0.1", "PORT=0", "DEBUG_HOST=127.0.0.1", "DEBUG_PORT=0",
		"USE_STATSD=false", "DISABLE_STATS=true", "TRACING_ENABLED=false",
		"RUNTIME_ROOT=" + l.dir, "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + loopback(redisPort),
	})
	return []*process{redis, l.server(port, cmd)}, port
}

// gubernator puts a node inside each caller.
func (l *lab) gubernator(name string, flags ...string) system {
	nodes, _ := l.gubernatorNodes(flags)
	return system{name: name, callers: nodes}
}

// gubernatorService gives each caller a node in another process.
func (l *lab) gubernatorService() system {
	nodes, addrs := l.gubernatorNodes(nil)
	s := system{name: "Gubernator, as a service", servers: nodes}
	for _, addr := range addrs {
		s.callers = append(s.callers, l.caller("gubernator", "-remote", "-node="+addr))
	}
	return s
}

func (l *lab) gubernatorNodes(flags []string) (nodes []*process, addrs []string) {
	for range fleet {
		addrs = append(addrs, loopback(l.port()))
	}
	for _, addr := range addrs {
		nodes = append(nodes, l.caller("gubernator", slices.Concat(flags, []string{"-node=" + addr}, addrs)...))
	}
	return nodes, addrs
}
