package problem

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Seed is the secret from which all of one evaluation's inputs Derive.
type Seed [32]byte

// NewSeed draws a seed from the kernel.
func NewSeed() (s Seed) {
	_, _ = rand.Read(s[:]) // it cannot fail
	return s
}

// ParseSeed reads what String wrote.
func ParseSeed(text string) (Seed, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(Seed{}) {
		return Seed{}, fmt.Errorf("%q is not 64 hexadecimal digits", text)
	}
	return Seed(raw), nil
}

func (s Seed) String() string { return hex.EncodeToString(s[:]) }

// Derive returns an independent seed for each list of labels.
func (s Seed) Derive(labels ...any) Seed {
	mac := hmac.New(sha256.New, s[:])
	_, _ = fmt.Fprintln(mac, labels...)
	return Seed(mac.Sum(nil))
}
