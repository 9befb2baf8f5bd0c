//go:build !linux && !darwin

package embedded

func volumeOf(string) (size, free int64, known bool) { return 0, 0, false }
