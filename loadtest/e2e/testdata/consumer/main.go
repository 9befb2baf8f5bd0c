// Command consumer stands for another team's program. It asks for decisions
// until one is a drop.
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/grl/grl/enforcement"
)

func main() {
	limiter, err := enforcement.New(enforcement.Config{NATS: os.Args[1], Zone: "us/a"})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	for range 1000 {
		d := limiter.Decide(enforcement.Request{Service: "maps", Caller: "eats", Procedure: "/geocode"})
		if !d.Allowed {
			fmt.Println("dropped by", d.Rule)
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Println("nothing was dropped")
}
