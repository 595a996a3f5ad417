//go:build !amd64

package tensor

var vectorised = false

func normalBlocks([]float32, []uint32, *[segments]segment, float32, float32) int { return 0 }
func uniformBlocks([]float32, []uint32, float64, float64) int                    { return 0 }
func closeBlocks32(_, _ []float32, _, _ float64) int                             { return 0 }
func closeBlocks64(_, _ []float64, _, _ float64) int                             { return 0 }
