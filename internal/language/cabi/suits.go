package cabi

import (
	"slices"

	"github.com/kbench-dev/kbench/internal/language/cabi/prototype"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// The rules here find contradictions, and give everything else the benefit of the doubt. Signs never count,
// since the bits are the same.

// suits reports whether a parameter can take an argument. isZero means a scalar that is 0 in every case.
func suits(parameter *prototype.Type, arg problem.Arg, isZero bool) bool {
	switch {
	case parameter.Kind == prototype.Unknown:
		return true
	case arg.Kind == problem.Scalar:
		return takesScalar(parameter, arg.Type, isZero)
	case parameter.Kind != prototype.Pointer:
		return isNamed(parameter, "uintptr_t", "intptr_t", "CUdeviceptr")
	case arg.Kind == problem.Scratch: // its type only sets its size
		return true
	}
	return holds(elementOf(parameter), arg.Type)
}

func takesScalar(parameter *prototype.Type, t tensor.Type, isZero bool) bool {
	// The runner passes a bfloat16 or a float8 as its bits, and so in a register for integers.
	asFloat := t.IsFloat() && t != tensor.BFloat16 && !t.IsFloat8()
	switch parameter.Kind {
	case prototype.Pointer: // a null pointer, such as CUDA's default stream
		return !asFloat && isZero
	case prototype.Float:
		return asFloat && floatTypeOf(parameter) == t
	}
	return !asFloat && parameter.Size == int64(t.Size())
}

// holds reports whether an array of element can be read as one of t.
func holds(element *prototype.Type, t tensor.Type) bool {
	float := floatTypeOf(element)
	switch element.Kind {
	case prototype.Pointer:
		return false
	case prototype.Integer:
		isRawMemory := isNamed(element, "byte") || slices.Equal(element.Names, []string{"char"})
		isPacked := t == tensor.Float4Pair || t.IsFloat8() && isNamed(element, "__nv_fp8x2_storage_t", "__nv_fp8x4_storage_t")
		isBitsOfANarrowFloat := t.Size() <= 2
		return isRawMemory || isPacked || element.Size == int64(t.Size()) && (!t.IsFloat() || isBitsOfANarrowFloat)
	case prototype.Float, prototype.Complex:
		return float == t.Part() || float.Size() == 2 && t == tensor.Uint16
	}
	// A struct or a vector may pack anything into integers, but one of floats has only their type.
	return float == "" || !t.IsFloat() || float == t.Part()
}

// elementOf returns what a pointer points to, through any arrays.
func elementOf(pointer *prototype.Type) *prototype.Type {
	element := pointer.Element
	for element.Kind == prototype.Array {
		element = element.Element
	}
	return element
}

// floatTypeOf returns the one float type that t is made of, or "".
func floatTypeOf(t *prototype.Type) tensor.Type {
	bySize := map[int64]tensor.Type{2: tensor.Float16, 4: tensor.Float32, 8: tensor.Float64}
	switch {
	case isNamed(t, "__bf16", "__nv_bfloat16", "__nv_bfloat162"):
		return tensor.BFloat16
	case isNamed(t, "__half", "__half2"):
		return tensor.Float16
	case isNamed(t, "__nv_fp8_e4m3", "__nv_fp8x2_e4m3", "__nv_fp8x4_e4m3"):
		return tensor.Float8E4M3
	case isNamed(t, "__nv_fp8_e5m2", "__nv_fp8x2_e5m2", "__nv_fp8x4_e5m2"):
		return tensor.Float8E5M2
	case complexTypeOf(t) != "":
		return complexTypeOf(t).Part()
	case t.Kind == prototype.Float:
		return bySize[t.Size]
	case t.Kind == prototype.Complex:
		return bySize[t.Size/2]
	case t.Kind == prototype.Array, t.Kind == prototype.Vector:
		return floatTypeOf(t.Element)
	}
	var common tensor.Type
	for i, member := range t.Members {
		float := floatTypeOf(member)
		if i > 0 && float != common {
			return ""
		}
		common = float
	}
	return common
}

// complexTypeOf returns the complex type that t is, or "". Classes go by name, since a compiler may leave their members out.
func complexTypeOf(t *prototype.Type) tensor.Type {
	switch {
	case isNamed(t, "complex<float>", "cuFloatComplex"), t.Kind == prototype.Complex && t.Size == 8:
		return tensor.Complex64
	case isNamed(t, "complex<double>", "cuDoubleComplex"), t.Kind == prototype.Complex && t.Size == 16:
		return tensor.Complex128
	}
	return ""
}

// unwrapped returns the only member of a struct, which is passed just as the struct is.
func unwrapped(t *prototype.Type) *prototype.Type {
	for t.Kind == prototype.Struct && len(t.Members) == 1 {
		t = t.Members[0]
	}
	return t
}

// isCompound reports whether a parameter may stand for any number of a spec's arguments.
func isCompound(t *prototype.Type) bool {
	return slices.Contains([]prototype.Kind{prototype.Struct, prototype.Union, prototype.Array, prototype.Vector, prototype.Complex}, t.Kind)
}

func isNamed(t *prototype.Type, names ...string) bool {
	return slices.ContainsFunc(t.Names, func(name string) bool { return slices.Contains(names, name) })
}
