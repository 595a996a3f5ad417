package python

import "testing"

func TestOnlyPlainFlagsReachTheHeadersBuild(t *testing.T) {
	for flags, want := range map[string]bool{
		"": true, "-O3": true, "-O2 -std=c++17 -march=native -mavx2 -msse4.2 -ffast-math -fopenmp -DNDEBUG": true,
		"-include x.h": false, "-fplugin=x.so": false, "-O3;id": false, "$(id)": false, "@flags": false, "-B/tmp": false,
		"-march=`id`": false, "-specs=x": false, "-wrapper sh": false, "-Wp,-include,x": false, "-O3\n-O2": false, "-Dtorch=evil": false,
	} {
		if got := headerCommand("python3", flags) != nil; got != want {
			t.Errorf("%q: allowed is %t", flags, got)
		}
	}
}
