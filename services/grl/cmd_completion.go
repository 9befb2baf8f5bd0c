package main

import (
	"fmt"

	"github.com/grl/grl/services/internal/app"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Each script has the shell ask grl itself, with the line in COMP_LINE, so none
// goes out of date. Where grl has no answer, the shell offers files.
var completionScripts = map[string]string{
	"bash": "complete -o default -C grl grl",
	"zsh": `(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
_grl() {
  local -a found
  found=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" grl)"})
  compset -P 1 '--*='
  compadd -a found || _files
}
compdef _grl grl`,
	"fish": `complete -c grl -a '(env COMP_LINE=(commandline -cp) grl)'`,
}

func (c *completionCmd) Run(env *app.Env) error {
	_, err := fmt.Fprintln(env.Stdout, completionScripts[c.Shell])
	return err
}
