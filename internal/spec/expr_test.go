package spec

import "testing"

func TestArithmetic(t *testing.T) {
	for text, want := range map[string]string{
		"1 + 2 * 3": "7", "(1 + 2) * 3": "9", "10 - 3 - 2": "5", "-2**2": "-4", "2**3**2": "512", "2**-1": "0.5",
		"7 / 2": "3.5", "7 // 2": "3", "-7 % 3": "2", "1_000": "1000", "0x10": "16", "010": "10", "1e-3": "0.001",
		"2**1000 / 2**999": "2", "(1/4)**1000 * 4**500 * 4**500": "1", "1**1023": "1",
	} {
		if v, err := evaluate(text, nil, false); err != nil || formatNumber(v) != want {
			t.Errorf("%s = %v, %v; want %s", text, v, err, want)
		}
	}
}
