package tensor

// CanScale reports whether Scale takes arrays of type t.
func CanScale(t Type) bool { return t == Float32 || t == Float64 }

// Scale multiplies each element of an array by factor.
func Scale(array []byte, t Type, factor float64) {
	if t == Float32 {
		scale(view[float32](array), factor)
	} else {
		scale(view[float64](array), factor)
	}
}

func scale[T float32 | float64](elements []T, factor float64) {
	for i, element := range elements {
		elements[i] = T(float64(element) * factor)
	}
}
