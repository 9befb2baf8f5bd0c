package streams_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams"
)

func ExampleSubscribeRatios() {
	nc, err := nats.Connect("nats://127.0.0.1:4222")
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()

	_, err = streams.SubscribeRatios(nc, streams.RatioFilter{Service: "maps"}, func(m schema.Ratios) {
		r := m.Lookup("eats", "/geocode")
		fmt.Printf("%s drops %.0f%% by rule %q\n", m.Zone, 100*r.Drop, r.Rule)
	})
	if err != nil {
		log.Fatal(err)
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-interrupted.Done()
}
