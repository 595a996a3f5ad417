// Package hostinfo reads what the kernel says about this machine. What it cannot learn is empty or 0.
package hostinfo

import (
	"os"
	"strconv"
	"strings"
)

// Kernel returns its release.
func Kernel() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return strings.TrimSpace(string(release))
}

// CPU returns the processor's model.
func CPU() string { return field("/proc/cpuinfo", "model name") }

// Memory returns a line of /proc/meminfo in bytes.
func Memory(key string) int64 {
	kib, _ := strconv.ParseInt(strings.TrimSuffix(field("/proc/meminfo", key), " kB"), 10, 64)
	return kib << 10
}

// field returns the value of the first "key: value" line.
func field(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
