//go:build e2e

package e2e

import "testing"

// .ci/run looks for both marks in the output of a failed run.

// noExcuse marks a failure that neither chance nor a stall explains. Then
// nothing runs again, not even a statistical test.
const noExcuse = "NO EXCUSE: "

// statistical declares that chance or a stalled machine can fail the figures of
// a top-level test, which may therefore run again.
func statistical(t *testing.T) {
	t.Helper()
	t.Log("STATISTICAL: " + t.Name())
}
