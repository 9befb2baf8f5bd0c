package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grl/grl/streams/natstest"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// TestTheGuideToRulesInGit writes the guide's files, and compares each command's output with the page.
func TestTheGuideToRulesInGit(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/rules-in-git.md")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GRL_NATS", natstest.Start(t).URL())
	t.Chdir(t.TempDir())
	var statuses []int
	for _, block := range regexp.MustCompile("(?s)```(yaml|console)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if first, _, _ := strings.Cut(block[2], "\n"); block[1] == "yaml" {
			writeFile(t, strings.TrimPrefix(first, "# "), block[2])
			continue
		}
		for _, step := range regexp.MustCompile(`(?m)^\$ `).Split(block[2], -1)[1:] {
			line, want, _ := strings.Cut(step, "\n")
			var got strings.Builder
			switch args := strings.Fields(line); args[0] {
			case "grl":
				statuses = append(statuses, run(t.Context(), args[1:], &got, &got))
			case "rm":
				err = os.Remove(args[1])
			case "sed":
				var text []byte
				text, err = os.ReadFile(args[3])
				edit := strings.Split(args[2], "|")
				writeFile(t, args[3], strings.Replace(string(text), edit[1], edit[2], 1))
			default:
				t.Fatalf("cannot run %s", line)
			}
			if err != nil || got.String() != want {
				t.Errorf("%s: %v\n%sthe page has\n%s", line, err, &got, want)
			}
		}
	}
	if want := []int{0, exitFailure, 0, exitDiffers, 0, 0}; !slices.Equal(statuses, want) {
		t.Errorf("the commands exit with %v, want %v", statuses, want)
	}
}
