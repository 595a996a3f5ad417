package cuda

import (
	"crypto/sha256"
	"math/bits"
)

// maxTiles bounds the warps of one launch.
const maxTiles = 1 << 31

// subkey derives a key for one purpose, so that what shows of one choice tells nothing of another.
func subkey(secret [32]byte, purpose string) (key [4]uint64) {
	sum := sha256.Sum256(append(secret[:], purpose...))
	copy(bytesOf(key[:]), sum[:])
	return key
}

// order mirrors struct order.
type order struct {
	count, bits uint32
	key         [4]uint64
}

func newOrder(tiles int, secret [32]byte) order {
	return order{uint32(tiles), uint32(bits.Len(uint(max(tiles, 1) - 1))), subkey(secret, "order")}
}
