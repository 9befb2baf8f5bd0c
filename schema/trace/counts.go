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
	noCount = []string{"", "-", "na", "n/a", "#n/a", "nan", "null", "undefined"}

	// Digits in groups of three, or not, and then a fraction or an exponent.
	pointNumber = regexp.MustCompile(`^\+?(\d+|[1-9]\d{0,2}([,_'’\pZ]\d{3})+)(\.\d+)?(e[-+]?\d+)?$`)
	commaNumber = regexp.MustCompile(`^\+?(\d+|[1-9]\d{0,2}([._'’\pZ]\d{3})+)(,\d+)?(e[-+]?\d+)?$`)
	groupMarks  = regexp.MustCompile(`[,_'’\pZ]`)
	oneGroup    = regexp.MustCompile(`^\+?[1-9]\d{0,2}[.,]\d{3}$`)
	swapMarks   = strings.NewReplacer(".", ",", ",", ".")
	// As Grafana writes after a value that it has formatted.
	perSecond = regexp.MustCompile(`\pZ*((req|ops|c)?/s|reqps|rps)$`)
	// A number with a unit or a bound, or a spreadsheet's error in place of one.
	spoiltNumber = regexp.MustCompile(`^([<>~≈]\pZ*\d.*|[-+]?\d[\d.,\pZ]*[\pL%][\pL\pZ/]*|#[A-Z/0]+[!?])$`)
	shortened    = regexp.MustCompile(`(?i)^[\d.,]+\pZ*([kmbg]|mil|bil)(\b|req|ops)`)
)

const rateAdvice = "if the values are requests a second, give --rates to grl replay or grl history import"

func isAbsent(text string) bool { return slices.Contains(noCount, strings.ToLower(text)) }

func isNumber(text string) bool {
	_, _, ok := parseNumber(perSecond.ReplaceAllString(strings.ToLower(strings.TrimPrefix(text, "-")), ""))
	return ok
}

// isFigure reports whether a cell was meant as a number, readable or not.
func isFigure(text string) bool { return isNumber(text) || spoiltNumber.MatchString(text) }

func errShortened(text string) error {
	return fmt.Errorf("%.60q has been rounded for display; export the values unformatted, or write the number in full", text)
}

// parseNumber also returns the mark before the fraction, if there is one. It reads
// 1,234 as thousands and 1.234 as a fraction.
func parseNumber(text string) (n float64, mark byte, ok bool) {
	switch {
	case pointNumber.MatchString(text):
		mark = '.'
	case commaNumber.MatchString(text):
		text, mark = swapMarks.Replace(text), ','
	default:
		return 0, 0, false
	}
	if !strings.Contains(text, ".") {
		mark = 0
	}
	n, _ = strconv.ParseFloat(groupMarks.ReplaceAllString(text, ""), 64) // too large is infinite
	return n, mark, true
}

// parseCount reads a whole number. A cell without one is missing data.
func parseCount(text string, decimalComma bool) (count uint64, present bool, err error) {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && n <= MaxRequests {
		return n, true, nil
	}
	number := strings.ToLower(text)
	switch n, _, ok := parseNumber(number); {
	case isAbsent(number):
		return 0, false, nil
	case oneGroup.MatchString(number) && (decimalComma || strings.Contains(number, ".")):
		return 0, false, fmt.Errorf("%q may be thousands or a fraction; write counts as whole numbers without separators or, %s", text, rateAdvice)
	case !ok && shortened.MatchString(number):
		return 0, false, errShortened(text)
	case !ok && perSecond.MatchString(number):
		return 0, false, fmt.Errorf("%.60q is not a count; %s", text, rateAdvice)
	case !ok:
		return 0, false, fmt.Errorf("%.60q is not a count; write a whole number, 0 or more", text)
	case n > MaxRequests:
		return 0, false, fmt.Errorf("%.60q is more than the %d requests that a row may hold", text, uint64(MaxRequests))
	case n != math.Trunc(n):
		return 0, false, fmt.Errorf("%.60q is not a whole number; round a count or, %s", text, rateAdvice)
	default:
		return uint64(n), true, nil
	}
}

// A rate such as 1.234 or 1,234 is in doubt: it is read as a fraction, and keeps its
// mark until the file has shown which one it puts before fractions.
type rate struct {
	value float64
	doubt byte
}

// decimals learns a file's decimal mark from its rates.
type decimals struct {
	mark byte
	// The first rate that was in doubt.
	doubted string
	line    int
}

func (d *decimals) parseRate(text string, line int) (r rate, present bool, err error) {
	number := perSecond.ReplaceAllString(strings.ToLower(text), "")
	if isAbsent(number) {
		return r, false, nil
	}
	if oneGroup.MatchString(number) {
		if d.line == 0 {
			d.doubted, d.line = text, line
		}
		r.value, _, _ = parseNumber(strings.Replace(number, ",", ".", 1))
		r.doubt = number[strings.IndexAny(number, ".,")]
		return r, true, nil
	}
	n, mark, ok := parseNumber(number)
	if !ok && shortened.MatchString(number) {
		return r, false, errShortened(text)
	} else if !ok || n > MaxRequests {
		return r, false, fmt.Errorf("%.60q is not a rate; write a plain number of requests a second, 0 or more", text)
	}
	if d.mark == 0 {
		d.mark = mark
	}
	return rate{value: n}, true, nil
}

// settle reports whether every rate can be resolved. With commas between its cells, a
// file that shows no mark has points.
func (d *decimals) settle(separator rune) bool {
	if d.mark == 0 && separator == ',' && !strings.Contains(d.doubted, ",") {
		d.mark = '.'
	}
	return d.mark != 0 || d.line == 0
}

func (d *decimals) resolve(r rate) float64 {
	if r.doubt != 0 && r.doubt != d.mark {
		return math.Round(r.value * 1000)
	}
	return r.value
}
