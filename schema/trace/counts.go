package trace

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	noCount = []string{"", "-", "na", "n/a", "#n/a", "nan", "null"}

	// Digits in groups of three, or not, and then a fraction or an exponent.
	pointNumber = regexp.MustCompile(`^\+?(\d+|[1-9]\d{0,2}([,_'’\pZ]\d{3})+)(\.\d+)?(e[-+]?\d+)?$`)
	commaNumber = regexp.MustCompile(`^\+?(\d+|[1-9]\d{0,2}([._'’\pZ]\d{3})+)(,\d+)?(e[-+]?\d+)?$`)
	groupMarks  = regexp.MustCompile(`[,_'’\pZ]`)
	oneGroup    = regexp.MustCompile(`^\+?[1-9]\d{0,2}[.,]\d{3}$`)
	swapMarks   = strings.NewReplacer(".", ",", ",", ".")
)

// parseCount reads a whole number. A cell without one is missing data.
func parseCount(text string, decimalComma bool) (count uint64, present bool, err error) {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && n <= MaxRequests {
		return n, true, nil
	}
	number := strings.ToLower(text)
	switch {
	case slices.Contains(noCount, number):
		return 0, false, nil
	case oneGroup.MatchString(number) && (decimalComma || strings.Contains(number, ".")):
		return 0, false, fmt.Errorf("%q may be thousands or a fraction; write counts as whole numbers without separators", text)
	case pointNumber.MatchString(number):
	case commaNumber.MatchString(number):
		number = swapMarks.Replace(number)
	default:
		return 0, false, fmt.Errorf("%.60q is not a count; write a whole number, 0 or more", text)
	}
	n, err := strconv.ParseFloat(groupMarks.ReplaceAllString(number, ""), 64)
	switch {
	case err != nil || n > MaxRequests:
		return 0, false, fmt.Errorf("%.60q is more than the %d requests that a row may hold", text, uint64(MaxRequests))
	case n != math.Trunc(n):
		return 0, false, fmt.Errorf("%.60q is not a whole number; give the count in the interval, not a rate, and round it", text)
	}
	return uint64(n), true, nil
}
