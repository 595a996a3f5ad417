package spec

// IsArchive reports whether the value of an `image` key is the path of an archive, and not a registry reference.
func IsArchive(image string) bool { return archivePath.MatchString(image) }
