//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// typeInZsh presses Tab after each argument in a real line editor, and prints
// the line that results. Its grl knows one answer.
const typeInZsh = `
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell 'grl() { [[ $COMP_LINE != "grl rules roll" ]] || echo rollback }; autoload -Uz compinit; compinit -uD; . ./script'
zpty -w shell 'show() { print -r -- "<$BUFFER>" >>lines; BUFFER= }; zle -N show; bindkey "^T" show; PS1=rea"dy "'
zpty -r shell seen '*ready *'
for line; do zpty -wn shell "$line"$'\t\C-t'; done
zpty -w shell 'echo fini"shed"'
zpty -r shell seen '*finished*'
cat lines
`

func TestZshCompletesCommandsAndFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{"script": grl(t, "completion", "zsh"), "maps.yaml": ""} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	zsh := exec.CommandContext(ctx, "zsh", "-fc", typeInZsh, "zsh", "grl rules roll", "grl replay --rules ma", "grl replay --rules=ma")
	zsh.Dir, zsh.WaitDelay = dir, time.Second
	out, err := zsh.CombinedOutput()
	want := "<grl rules rollback >\n<grl replay --rules maps.yaml >\n<grl replay --rules=maps.yaml >"
	if got := strings.TrimSpace(string(out)); err != nil || got != want {
		t.Errorf("got %v:\n%s\nwant:\n%s", err, got, want)
	}
}
