package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// match returns the one of words that text spells.
func match(text string, words []string) (string, bool) {
	if slices.Contains(words, text) {
		return text, true
	}
	text = fold(text)
	for _, word := range words {
		if fold(word) == text {
			return word, true
		}
	}
	return "", false
}

// Hint ends a message about a word that is not among the known ones.
func Hint(word string, known []string) string {
	if best := nearest(word, known, 2); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "want one of: " + strings.Join(known, ", ")
}

// Misspelling returns the known word that word most likely stands for, or "". It
// is for open sets of words, so it is stricter with short ones: cost is not host.
func Misspelling(word string, known []string) string {
	const short = 6
	best := nearest(word, known, 1+min(1, len(word)/short))
	if best == "" || fold(word)[0] != best[0] {
		return ""
	}
	return best
}

func nearest(word string, known []string, within int) string {
	const longestTypo = 32
	best, least := "", within+1
	word = fold(word)
	if len(word) <= longestTypo {
		for _, k := range known {
			if d := levenshtein.ComputeDistance(word, fold(k)); d < least && d < len(word) {
				best, least = k, d
			}
		}
	}
	return best
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes enforce_in, enforce-in and EnforceIn one word.
func fold(word string) string { return separators.Replace(strings.ToLower(word)) }
