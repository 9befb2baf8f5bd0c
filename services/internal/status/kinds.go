package status

// A Kind of problem is its label in the console's metrics, and so in an alert.
type Kind string

const (
	natsUnreachable  Kind = "nats_unreachable"
	natsUnwell       Kind = "nats_unwell"
	streamCopyLost   Kind = "stream_copy_lost"
	noAggregator     Kind = "no_aggregator"
	noController     Kind = "no_controller"
	loopBroken       Kind = "loop_broken"
	clientsLost      Kind = "clients_lost"
	clientsInTrouble Kind = "clients_in_trouble"
	replicaLost      Kind = "replica_lost"
	regionLost       Kind = "region_lost"
	roleInTrouble    Kind = "role_in_trouble"
	wrongClock       Kind = "wrong_clock"
	rulesUnreadable  Kind = "rules_unreadable"
	noConfigurator   Kind = "no_configurator"
	historyBehind    Kind = "history_behind"
)

// Kinds lists every Kind.
func Kinds() []Kind {
	return []Kind{
		natsUnreachable, natsUnwell, streamCopyLost, noAggregator, noController, loopBroken, clientsLost, clientsInTrouble,
		replicaLost, regionLost, roleInTrouble, wrongClock, rulesUnreadable, noConfigurator, historyBehind,
	}
}
