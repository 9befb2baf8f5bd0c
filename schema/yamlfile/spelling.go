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

// hint ends a message about a word that is not among the known ones.
func hint(word string, known []string) string {
	const longestTypo = 32
	best, least := "", 3
	word = fold(word)
	if len(word) <= longestTypo {
		for _, k := range known {
			if d := levenshtein.ComputeDistance(word, fold(k)); d < least && d < len(word) {
				best, least = k, d
			}
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "want one of: " + strings.Join(known, ", ")
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes enforce_in, enforce-in and EnforceIn one word.
func fold(word string) string { return separators.Replace(strings.ToLower(word)) }
