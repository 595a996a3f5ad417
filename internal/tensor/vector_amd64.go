package tensor

import "golang.org/x/sys/cpu"

var vectorised = cpu.X86.HasAVX2

//go:noescape
func normalBlocks(dst []float32, random []uint32, table *[segments]segment, offset, scale float32) int

//go:noescape
func uniformBlocks(dst []float32, random []uint32, offset, step float64) int

//go:noescape
func closeBlocks32(got, want []float32, rtol, atol float64) int

//go:noescape
func closeBlocks64(got, want []float64, rtol, atol float64) int
