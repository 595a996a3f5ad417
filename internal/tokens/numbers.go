package tokens

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strconv"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// maxNumber bounds the work on one token. Any double that %f prints is shorter.
const maxNumber = 400

// decimal leaves out what has leading zeros, as 0010 is more likely bits or an id than ten.
var decimal = regexp.MustCompile(`^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?$`)

func isNumber(token []byte) bool { return len(token) <= maxNumber && decimal.Match(token) }

func isWhole(number []byte) bool { return !bytes.ContainsAny(number, ".eE") }

func areCloseNumbers(got, want []byte, tolerance tensor.Tolerance) bool {
	if !isNumber(got) || !isNumber(want) {
		return false
	}
	bothWhole := isWhole(got) && isWhole(want)
	if bothWhole && tolerance.Rtol > 0 { // a tolerance for measurements must not loosen the counts beside them
		tolerance = tensor.Tolerance{}
	}
	if bothWhole || tolerance == (tensor.Tolerance{}) {
		return areWithin(got, want, tolerance.Atol)
	}
	g, gotErr := strconv.ParseFloat(string(got), 64)
	w, wantErr := strconv.ParseFloat(string(want), 64)
	return gotErr == nil && wantErr == nil && math.Abs(g-w) <= tolerance.Atol+tolerance.Rtol*math.Abs(w)
}

// areWithin is exact, since a float64 would lose the last digits of a long number.
func areWithin(got, want []byte, atol float64) bool {
	g, gotOK := new(big.Rat).SetString(string(got))
	w, wantOK := new(big.Rat).SetString(string(want))
	if !gotOK || !wantOK {
		return false
	}
	difference := g.Sub(g, w)
	return difference.Abs(difference).Cmp(new(big.Rat).SetFloat64(atol)) <= 0
}
