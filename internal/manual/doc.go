// Package manual holds the tests that keep the README and the pages in docs true:
// their commands run, their Go compiles, and their links lead somewhere.
package manual
