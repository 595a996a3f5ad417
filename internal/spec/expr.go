package spec

import (
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

const (
	maxExpression = 256 // bytes
	maxValueBits  = 1020
	rangeHint     = "use a value between 1e-300 and 1e300"
	syntaxHint    = "use numbers, the case's variables, parentheses and + - * / % **"
)

var token = regexp.MustCompile(`0[xX][0-9a-fA-F]+|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?|\w+|\*\*|//|\S`)

// expression is a recursive-descent evaluator over exact fractions. Its first fault sticks.
type expression struct {
	text   string
	tokens []string
	vars   map[string]*big.Rat
	whole  bool
	err    error
}

// evaluate computes text. With whole, dividing one integer by another rounds
// down, as a shape such as (n + 63) / 64 expects.
func evaluate(text string, vars map[string]*big.Rat, whole bool) (*big.Rat, error) {
	if len(text) > maxExpression {
		return nil, fault.Usage("shorten it", "the expression is longer than %d bytes", maxExpression)
	}
	e := &expression{text: text, tokens: token.FindAllString(text, -1), vars: vars, whole: whole}
	v := e.sum()
	if len(e.tokens) > 0 {
		e.fail(syntaxHint, "has an unexpected "+e.tokens[0])
	}
	return v, e.err
}

func (e *expression) fail(hint, cause string) *big.Rat {
	if e.err == nil {
		e.err = fault.Usage(hint, "%q %s", e.text, cause)
	}
	e.tokens = nil
	return big.NewRat(1, 1)
}

// accept consumes and returns the next token if it is one of operators.
func (e *expression) accept(operators ...string) string {
	if len(e.tokens) == 0 || !slices.Contains(operators, e.tokens[0]) {
		return ""
	}
	operator := e.tokens[0]
	e.tokens = e.tokens[1:]
	return operator
}

func (e *expression) sum() *big.Rat     { return e.chain(e.product, "+", "-") }
func (e *expression) product() *big.Rat { return e.chain(e.signed, "*", "/", "//", "%") }

func (e *expression) chain(operand func() *big.Rat, operators ...string) *big.Rat {
	v := operand()
	for operator := e.accept(operators...); operator != ""; operator = e.accept(operators...) {
		v = e.bounded(e.apply(v, operator, operand()))
	}
	return v
}

func (e *expression) apply(a *big.Rat, operator string, b *big.Rat) *big.Rat {
	v := new(big.Rat)
	switch {
	case operator == "+":
		return v.Add(a, b)
	case operator == "-":
		return v.Sub(a, b)
	case operator == "*":
		return v.Mul(a, b)
	case b.Sign() == 0:
		return e.fail("change the divisor", "divides by zero")
	}
	v.Quo(a, b)
	if exact := !e.whole || !a.IsInt() || !b.IsInt(); operator == "/" && exact {
		return v
	}
	v.SetInt(new(big.Int).Div(v.Num(), v.Denom()))
	if operator == "%" {
		v.Sub(a, v.Mul(v, b))
	}
	return v
}

func (e *expression) signed() *big.Rat {
	switch e.accept("-", "+") {
	case "-":
		return new(big.Rat).Neg(e.signed())
	case "+":
		return e.signed()
	}
	base := e.atom()
	if e.accept("**") == "" {
		return base
	}
	power := e.signed()
	if !power.IsInt() || power.Num().BitLen() > 10 || base.Sign() == 0 && power.Sign() < 0 {
		return e.fail("use a small whole power", "has a power that cannot be computed")
	}
	n := new(big.Int).Abs(power.Num())
	// Reducing a fraction of a million bits, only to refuse it, would take a good part of a second.
	if int64(max(base.Num().BitLen(), base.Denom().BitLen())-1)*n.Int64() > 2*maxValueBits {
		return e.fail(rangeHint, "is out of range")
	}
	v := new(big.Rat).SetFrac(new(big.Int).Exp(base.Num(), n, nil), new(big.Int).Exp(base.Denom(), n, nil))
	if power.Sign() < 0 {
		v.Inv(v)
	}
	return e.bounded(v)
}

func (e *expression) atom() *big.Rat {
	if e.accept("(") != "" {
		v := e.sum()
		if e.accept(")") == "" {
			return e.fail(syntaxHint, "lacks a closing parenthesis")
		}
		return v
	}
	if len(e.tokens) == 0 {
		return e.fail(syntaxHint, "ends too early")
	}
	word := e.accept(e.tokens[0])
	switch {
	case e.vars[word] != nil:
		return e.vars[word]
	case strings.EqualFold(word, "true"):
		return big.NewRat(1, 1)
	case strings.EqualFold(word, "false"):
		return new(big.Rat)
	case identifier.MatchString(word):
		hint := "set `" + word + "` in every case"
		if len(e.vars) > 0 {
			hint += ", or " + yamlfile.Suggest(word, slices.Sorted(maps.Keys(e.vars)))
		}
		return e.fail(hint, "uses the unknown variable "+word)
	}
	v, ok := new(big.Rat).SetString(strings.ReplaceAll(word, "_", ""))
	if !ok {
		return e.fail(syntaxHint, "has an unexpected "+word)
	}
	return e.bounded(v)
}

func (e *expression) bounded(v *big.Rat) *big.Rat {
	if v.Num().BitLen() > maxValueBits || v.Denom().BitLen() > 2*maxValueBits {
		return e.fail(rangeHint, "is out of range")
	}
	return v
}
