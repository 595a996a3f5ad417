package cuda

import (
	"encoding/binary"
	"math/bits"
)

// chacha8 is the stream that the kernels draw from, as a cipher.Stream. It is only for checking them.
type chacha8 struct {
	state  [16]uint32
	unused []byte
}

func newChaCha8(key [32]byte, nonce uint64) *chacha8 {
	start := append([]byte("expand 32-byte k"), key[:]...)
	start = binary.LittleEndian.AppendUint64(start, 0)
	start = binary.LittleEndian.AppendUint64(start, nonce)
	c := new(chacha8)
	for i := range c.state {
		c.state[i] = binary.LittleEndian.Uint32(start[4*i:])
	}
	return c
}

func (c *chacha8) XORKeyStream(dst, src []byte) {
	for i, b := range src {
		if len(c.unused) == 0 {
			c.unused = c.nextBlock()
		}
		dst[i] = b ^ c.unused[0]
		c.unused = c.unused[1:]
	}
}

func (c *chacha8) nextBlock() []byte {
	x := c.state
	for round := range 8 {
		// Even rounds mix the columns, and odd ones the diagonals.
		slant := round % 2
		for i := range 4 {
			quarterRound(&x[i], &x[4+(i+slant)%4], &x[8+(i+2*slant)%4], &x[12+(i+3*slant)%4])
		}
	}
	block := make([]byte, 0, 64)
	for i := range x {
		block = binary.LittleEndian.AppendUint32(block, x[i]+c.state[i])
	}
	c.state[12]++
	if c.state[12] == 0 {
		c.state[13]++
	}
	return block
}

func quarterRound(a, b, c, d *uint32) {
	for _, turns := range [2][2]int{{16, 12}, {8, 7}} {
		*a += *b
		*d = bits.RotateLeft32(*d^*a, turns[0])
		*c += *d
		*b = bits.RotateLeft32(*b^*c, turns[1])
	}
}
