package verifier

import "testing"

func TestGarbageFitsInTheSpareMemory(t *testing.T) {
	for elements := 1 << 10; elements <= 1<<32; elements *= 4 {
		sizes := SizesOf(vectorProblem(elements), 0)
		garbage := int64(3*sizes.Slots) * int64(sizes.GCPercent()) / 100
		if spare := sizes.HostMemory - int64(2*sizes.Arena+sizes.Slots); garbage == 0 || garbage > spare {
			t.Errorf("%d elements: %d bytes of garbage, and %d to spare", elements, garbage, spare)
		}
	}
}
