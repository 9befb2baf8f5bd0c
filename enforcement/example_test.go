package enforcement_test

import (
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement"
)

func Example() {
	limiter, err := enforcement.New(enforcement.Config{
		NATS:     "nats://127.0.0.1:4222",
		Zone:     "us/a",
		Services: []string{"maps"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	prometheus.MustRegister(limiter.Collector())

	http.HandleFunc("/geocode", func(w http.ResponseWriter, r *http.Request) {
		d := limiter.Decide(enforcement.Request{Service: "maps", Caller: r.Header.Get("Rpc-Caller"), Procedure: "/geocode"})
		if !d.Allowed {
			http.Error(w, "over the limit of "+d.Rule, http.StatusTooManyRequests)
			return
		}
		w.WriteHeader(http.StatusOK)
	})
	log.Print(http.ListenAndServe("127.0.0.1:8080", nil))
}
