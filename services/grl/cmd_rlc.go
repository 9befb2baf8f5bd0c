package main

// rlcCmd is the Rate Limit Configurator.
type rlcCmd struct {
	// Commands, in the order of the help.
}
