package app

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/grl/grl/services/internal/tlsfiles"
	"github.com/grl/grl/streams/kafka"
)

// KafkaFlags is embedded by each command that reads or writes the archive in Kafka.
type KafkaFlags struct {
	Kafka         string `name:"kafka" group:"Kafka" placeholder:"BROKERS" help:"Broker as host:port, or several with commas between."`
	KafkaTopic    string `name:"kafka-topic" group:"Kafka" default:"grl.archive" help:"Topic of the archive."`
	KafkaTLS      bool   `name:"kafka-tls" group:"Kafka" help:"Use TLS, which --kafka-ca and --kafka-cert imply."`
	KafkaCA       string `name:"kafka-ca" group:"Kafka" type:"existingfile" placeholder:"FILE" help:"Certificates that may sign the brokers'."`
	KafkaCert     string `name:"kafka-cert" group:"Kafka" type:"existingfile" placeholder:"FILE" and:"kafka-cert" help:"Client certificate."`
	KafkaKey      string `name:"kafka-key" group:"Kafka" type:"existingfile" placeholder:"FILE" and:"kafka-cert" help:"Key of the client certificate."`
	KafkaSASL     string `name:"kafka-sasl" group:"Kafka" placeholder:"MECHANISM" help:"Log in with plain, scram-sha-256 or scram-sha-512."`
	KafkaUser     string `name:"kafka-user" group:"Kafka" placeholder:"NAME" help:"SASL user."`
	KafkaPassword string `name:"kafka-password" group:"Kafka" placeholder:"SECRET" help:"SASL password. Prefer the variable: other users can see a command line."`
}

// Config returns what the flags say, or an error if they name no broker.
func (f KafkaFlags) Config() (cfg kafka.Config, err error) {
	cfg.Topic = f.KafkaTopic
	cfg.Brokers = strings.Fields(strings.ReplaceAll(f.Kafka, ",", " "))
	if len(cfg.Brokers) == 0 {
		return cfg, errors.New("--kafka is missing: name a broker, such as 127.0.0.1:9092")
	}
	if f.KafkaSASL+f.KafkaUser+f.KafkaPassword != "" {
		if f.KafkaSASL == "" || f.KafkaUser == "" || f.KafkaPassword == "" {
			return cfg, errors.New("--kafka-sasl, --kafka-user and --kafka-password go together")
		}
		if cfg.SASL, err = kafka.Login(f.KafkaSASL, f.KafkaUser, f.KafkaPassword); err != nil {
			return cfg, err
		}
	}
	if f.KafkaTLS || f.KafkaCA != "" || f.KafkaCert != "" {
		if cfg.TLS, err = f.tls(); err != nil {
			return cfg, err
		}
	}
	return cfg, cfg.Check()
}

func (f KafkaFlags) tls() (*tls.Config, error) {
	roots, caErr := tlsfiles.Authorities("--kafka-ca", f.KafkaCA)
	certs, certErr := tlsfiles.Certificates("Kafka client", f.KafkaCert, f.KafkaKey)
	return &tls.Config{RootCAs: roots, Certificates: certs}, errors.Join(caErr, certErr)
}
