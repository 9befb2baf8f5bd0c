package grlhttp_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/grlhttp"
)

func ExampleMiddleware() {
	limiter, err := enforcement.New(enforcement.Config{Zone: "us/a", Services: []string{"maps"}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	limit, err := grlhttp.Middleware(limiter, grlhttp.ServerConfig{Service: "maps"})
	if err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	// Rules know this as the procedure /places/{id}.
	mux.HandleFunc("GET /places/{id}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "a place") })
	log.Print(http.ListenAndServe("127.0.0.1:8080", limit(mux)))
}

func ExampleTransport() {
	limiter, err := enforcement.New(enforcement.Config{Zone: "us/a", Services: []string{"maps"}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	transport, err := grlhttp.Transport(limiter, grlhttp.ClientConfig{Service: "maps", Caller: "eats", Routes: []string{"/places/{id}"}})
	if err != nil {
		log.Fatal(err)
	}

	maps := &http.Client{Transport: transport}
	res, err := maps.Get("http://127.0.0.1:8080/places/7")
	if err != nil {
		log.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusTooManyRequests {
		fmt.Println("dropped by", res.Header.Get("Grl-Rule"))
	}
}
