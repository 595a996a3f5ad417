package spec

import (
	"fmt"
	"math/big"
)

// EvaluateExactly works out arithmetic in which `/` does not round, as in Python. The result must be whole.
func EvaluateExactly(text string, vars map[string]int64) (int64, error) {
	exact := map[string]*big.Rat{}
	for name, value := range vars {
		exact[name] = big.NewRat(value, 1)
	}
	v, err := evaluate(text, exact, false)
	switch {
	case err != nil:
		return 0, err
	case !v.IsInt():
		return 0, fmt.Errorf("%q is %s, which is not a whole number", text, formatNumber(v))
	case !v.Num().IsInt64():
		return 0, fmt.Errorf("%q is too large", text)
	}
	return v.Num().Int64(), nil
}
