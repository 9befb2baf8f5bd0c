//go:build linux || darwin

package embedded

import "syscall"

// volumeOf returns the size of a folder's file system, and what is free of it.
func volumeOf(dir string) (size, free int64, known bool) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(dir, &fs); err != nil || fs.Blocks == 0 {
		return 0, 0, false
	}
	return int64(fs.Blocks * uint64(fs.Bsize)), int64(fs.Bavail * uint64(fs.Bsize)), true
}
