package store

import (
	"slices"

	"github.com/grl/grl/schema/wire"
)

const (
	// witnesses is how many of a zone's minutes must agree that time has moved on.
	witnesses = 10
	// patience is how long a silent zone is waited for while others send.
	patience = 15 * minute
)

// noteProgress remembers the last minutes that each zone sent.
func (t *tx) noteProgress(records []*wire.Record, accepted span, now int64) error {
	latest := map[string][]int64{} // the last to arrive first
	for _, r := range slices.Backward(records) {
		m := floor(r.Second, minute)
		if seen := latest[r.Zone]; accepted.has(r.Second) && len(seen) < witnesses && !slices.Contains(seen, m) {
			latest[r.Zone] = append(seen, m)
		}
	}
	for zone, minutes := range latest {
		for _, m := range slices.Backward(minutes) {
			if err := t.exec(`REPLACE INTO progress VALUES (NULL, ?, ?, ?)`, zone, m, now); err != nil {
				return err
			}
		}
		err := t.exec(`DELETE FROM progress WHERE id IN (SELECT id FROM progress WHERE zone = ? ORDER BY id DESC LIMIT -1 OFFSET ?)`, zone, witnesses)
		if err != nil {
			return err
		}
	}
	return nil
}

// progress returns the time that the data has reached: that of the slowest zone
// that is still sending. Closing follows it and not the clock, so it waits out
// an outage and keeps pace with a rebuild. A zone with few minutes can hold it
// back but not move it on, so neither can a few records with wild times.
func (t *tx) progress() (reached int64, err error) {
	err = t.scan(`
		WITH zones AS (SELECT min(minute) AS reached, count(*) AS minutes, max(arrived) AS arrived FROM progress GROUP BY zone)
		SELECT coalesce(min(
			(SELECT min(reached) FROM zones WHERE arrived >= (SELECT max(arrived) FROM zones) - ?),
			(SELECT max(reached) FROM zones WHERE minutes >= ?)), 0)`, args{patience, witnesses}, &reached)
	return reached, err
}
