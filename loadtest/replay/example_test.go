package replay_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
)

// Does a cap on batch spare eats?
func Example() {
	rules, err := schema.ParseRules("maps.yaml", []byte(`
service: maps
rules:
  - {name: batch-cap, callers: [batch], limit: 1000}
  - {name: whole, limit: 2000}
`))
	if err != nil {
		log.Fatal(err)
	}
	var traffic replay.Memory
	start := time.Date(2026, time.March, 3, 18, 0, 0, 0, time.UTC)
	for i := range 70 {
		traffic = append(traffic, replay.Second{
			Time:   start.Add(time.Duration(i) * time.Second),
			LeadIn: i < 10,
			Counts: []replay.Count{
				{Service: "maps", Caller: "eats", Procedure: "/geocode", Offered: 800},
				{Service: "maps", Caller: "batch", Procedure: "/geocode", Offered: 4000},
			},
		})
	}

	report, err := replay.Run(context.Background(), traffic, rules)
	if err != nil {
		log.Fatal(err)
	}
	for _, caller := range report.Callers {
		fmt.Printf("%s loses %.0f%%\n", caller.Name, 100*float64(caller.Dropped)/float64(caller.Offered))
	}
	// Output:
	// batch loses 75%
	// eats loses 0%
}

// What would today's rules have done last Tuesday evening?
func ExampleKafka() {
	rules, err := schema.LoadRules("rules/")
	if err != nil {
		log.Fatal(err)
	}
	from := time.Date(2026, time.March, 3, 18, 0, 0, 0, time.UTC)
	source := replay.Kafka{Brokers: []string{"127.0.0.1:9092"}, Service: "maps", From: from, To: from.Add(2 * time.Hour)}
	report, err := replay.Run(context.Background(), source, rules)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Dropped, "dropped, against", report.RecordedDropped, "at the time")
}
