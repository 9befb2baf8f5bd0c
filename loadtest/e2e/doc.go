// Package e2e tests the installed grl binary as separate processes, under real
// HTTP load on loopback. The tests take minutes and want the machine to
// themselves, so they are behind a build tag:
//
//	go test -tags e2e -count 1 -v ./loadtest/e2e
//
// The harness_ files hold what the tests share: processes, fleets and traffic.
// Tests that load the machine run one at a time. Light ones call t.Parallel, and
// so run together at the end.
//
// A test that judges rates or timings calls statistical, and only such a test may
// run again in .ci/run.
package e2e
