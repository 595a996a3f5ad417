package tensor

// block is the number of elements that the vector routines take at a time.
const block = 8

// inBlocks covers n elements with vector, which returns how many it could do from a
// place on, and gives plain each block that it stops at. It ends when plain returns false.
func inBlocks(n int, vector func(from int) int, plain func(from, to int) bool) {
	if !vectorised {
		plain(0, n)
		return
	}
	for from := 0; from < n; from += block {
		from += vector(from)
		if !plain(from, min(from+block, n)) {
			return
		}
	}
}
