package yamlfile

import (
	"fmt"
	"slices"
	"strings"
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
			if d := distance(word, fold(k)); d < least && d < len(word) {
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

// distance counts the bytes to insert, delete or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
