//go:build gubernator

// Gubernator is a caller with a Gubernator node inside it, or with a client of
// one. The build tag keeps its Kubernetes and etcd clients out of ./... .
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	"github.com/gubernator-io/gubernator/v2"

	"github.com/grl/grl/loadtest/peers/caller"
)

var (
	node   = flag.String("node", "", "address of this process's node")
	remote = flag.Bool("remote", false, "call that node over gRPC, and run none")
	global = flag.Bool("global", false, "use the GLOBAL behaviour in place of BATCHING")
	leaky  = flag.Bool("leaky", false, "use the leaky bucket in place of the token bucket")
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(cluster []string) error {
	ask, err := connect(cluster)
	if err != nil {
		return err
	}
	return caller.Serve(func(key string) (bool, error) {
		req := &gubernator.RateLimitReq{Name: caller.Service, UniqueKey: key, Hits: 1, Limit: caller.Limit, Duration: gubernator.Second}
		if *global {
			req.Behavior = gubernator.Behavior_GLOBAL
		}
		if *leaky {
			req.Algorithm = gubernator.Algorithm_LEAKY_BUCKET
		}
		res, err := ask(context.Background(), &gubernator.GetRateLimitsReq{Requests: []*gubernator.RateLimitReq{req}})
		if err != nil {
			return false, err
		}
		if failure := res.Responses[0].Error; failure != "" {
			return false, errors.New(failure)
		}
		return res.Responses[0].Status == gubernator.Status_UNDER_LIMIT, nil
	})
}

type asker func(context.Context, *gubernator.GetRateLimitsReq) (*gubernator.GetRateLimitsResp, error)

func connect(cluster []string) (asker, error) {
	if *remote {
		client, err := gubernator.DialV1Server(*node, nil)
		return func(ctx context.Context, req *gubernator.GetRateLimitsReq) (*gubernator.GetRateLimitsResp, error) {
			return client.GetRateLimits(ctx, req)
		}, err
	}
	daemon, err := gubernator.SpawnDaemon(context.Background(), gubernator.DaemonConfig{
		GRPCListenAddress: *node, AdvertiseAddress: *node, InstanceID: *node, HTTPListenAddress: "127.0.0.1:0", PeerDiscoveryType: "none",
	})
	if err != nil {
		return nil, err
	}
	var peers []gubernator.PeerInfo
	for _, addr := range cluster {
		peers = append(peers, gubernator.PeerInfo{GRPCAddress: addr})
	}
	daemon.SetPeers(peers)
	return daemon.V1Server.GetRateLimits, nil
}
