//go:build !amd64 || purego

package kernel

func vectorLevels() []string { return nil }

func useVectors(*Set, string) bool { return false }
