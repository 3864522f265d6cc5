//go:build !unix

package backup

// giveToOwner has nothing to do where files inherit their directory's rights.
func giveToOwner(string) error { return nil }
