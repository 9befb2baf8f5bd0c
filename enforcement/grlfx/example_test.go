package grlfx_test

import (
	"context"
	"net"
	"net/http"

	"go.uber.org/fx"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/grlfx"
	"github.com/grl/grl/enforcement/grlhttp"
)

func ExampleModule() {
	fx.New(
		grlfx.Module(),
		fx.Supply(enforcement.Config{Zone: "us/a", Services: []string{"maps"}}, grlhttp.ServerConfig{Service: "maps"}),
		fx.Provide(grlhttp.Middleware, http.NewServeMux),
		fx.Invoke(func(lc fx.Lifecycle, limit func(http.Handler) http.Handler, mux *http.ServeMux) {
			server := &http.Server{Handler: limit(mux)}
			lc.Append(fx.Hook{
				OnStart: func(context.Context) error {
					listener, err := net.Listen("tcp", "127.0.0.1:8080")
					if err == nil {
						go func() { _ = server.Serve(listener) }()
					}
					return err
				},
				OnStop: server.Shutdown,
			})
		}),
	).Run()
}
