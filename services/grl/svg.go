package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// checkSVGPath keeps a slip such as --svg trace.csv from destroying an input.
func checkSVGPath(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && !strings.EqualFold(filepath.Ext(path), ".svg") {
		return fmt.Errorf("--svg would overwrite %s, which is not an SVG file", path)
	}
	return nil
}
