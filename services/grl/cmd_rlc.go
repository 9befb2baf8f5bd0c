package main

// rlcCmd is the Rate Limit Configurator.
type rlcCmd struct {
	// Commands, in the order of the help.
	Demo     rlcDemoCmd     `cmd:"" help:"Go from generated history to a dropped surge, on loopback."`
	Check    rlcCheckCmd    `cmd:"" help:"Check policy files, and show how they read. Needs no server."`
	Plan     rlcPlanCmd     `cmd:"" help:"Show how the generated rules would change, and why. Writes nothing."`
	Apply    rlcApplyCmd    `cmd:"" help:"Plan once, and write the changes."`
	Run      rlcRunCmd      `cmd:"" help:"Keep planning, applying and rolling out."`
	Status   rlcStatusCmd   `cmd:"" help:"Show how far each generated rule is through its rollout."`
	Approve  rlcApproveCmd  `cmd:"" help:"Take rules from shadow to enforced."`
	Backtest rlcBacktestCmd `cmd:"" help:"Walk a policy through past traffic, and score the limits that it sets."`
	Export   rlcExportCmd   `cmd:"" help:"Print generated rules as a rule file, with their reasons."`
}
