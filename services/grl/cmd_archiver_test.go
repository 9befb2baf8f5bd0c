package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/streams/kafka/kafkatest"
	"github.com/grl/grl/streams/natstest"
)

func TestTheLastSecondReachesHistoryWhenStandaloneStops(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"from the stream": nil,
		"through Kafka":   {"--kafka", kafkatest.Start(t).Brokers[0]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data := t.TempDir()
			l := launchStandalone(t, data, flags...)
			l.awaitReadyz(t, http.StatusOK)
			limiter, err := enforcement.New(enforcement.Config{NATS: l.stderr.Addr(t, "nats"), Zone: "us/a"})
			if err != nil {
				t.Fatal(err)
			}
			limiter.Decide(enforcement.Request{Service: "maps", Caller: "eats", Procedure: "/geocode", Cost: 1234})
			if err := limiter.Close(); err != nil {
				t.Error(err)
			}
			l.terminate(t)

			export := launch(t, "history", "export", "--data", data, "--service", "maps")
			if export.wait() != 0 || strings.Count(export.stdout.String(), ",1234,1234") != 1 {
				t.Errorf("the export is:\n%s%s\nafter the log:\n%s", &export.stdout, &export.stderr, &l.stderr)
			}
		})
	}
}

func TestArchiveMistakesNameTheirCauseAndNoPassword(t *testing.T) {
	broker := kafkatest.Start(t).Brokers[0]
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Setenv("GRL_LISTEN", anyPort)
	t.Setenv("GRL_KAFKA", broker)
	t.Setenv("GRL_KAFKA_SASL", "plain")
	t.Setenv("GRL_KAFKA_USER", "grl")
	t.Setenv("GRL_KAFKA_PASSWORD", "hunter2")
	for args, cause := range map[string]string{
		"archiver --kafka=":                              "--kafka is missing",
		"archiver --kafka 127.0.0.1":                     "want host:port",
		"archiver --kafka kafka://grl:hunter2@" + broker: "want host:port",
		"archiver --kafka-topic a/b":                     `topic "a/b"`,
		"archiver --kafka-sasl gssapi":                   "want plain, scram-sha-256 or scram-sha-512",
		"archiver --kafka-user=":                         "go together",
		"archiver --kafka-ca main_test.go":               "no PEM certificate",
		"archiver --kafka-retention 9s":                  "a minute or more",
		"aggregator --zone us/a --archive-max-bytes 100": "1048576 or more",
		"aggregator --zone us/a --archive-max-age=-1h":   "not a length of time",
	} {
		l := launch(t, strings.Fields(args)...)
		l.expectFailure(t, cause)
		if strings.Contains(l.stderr.String(), "hunter2") {
			t.Errorf("%s shows the password: %s", args, &l.stderr)
		}
	}
	help := launch(t, "archiver", "--help")
	if help.wait() != 0 || strings.Contains(fmt.Sprint(&help.stdout, &help.stderr), "hunter2") {
		t.Errorf("the help failed, or shows the password:\n%s", &help.stdout)
	}
}
