package verifier

// GCPercent is the GOGC that keeps the verifier's garbage within HostMemory. Its heap has up
// to three copies of the slots, and by default Go would let as much garbage gather again.
func (s Sizes) GCPercent() int {
	const garbageBytes, usual = 144 << 20, 100
	if s.DeviceArena > 0 { // the slots are on the GPU
		return usual
	}
	return min(max(usual*garbageBytes/(3*s.Slots), 1), usual)
}
