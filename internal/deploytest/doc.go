// Package deploytest checks the files in deployments, each with its own tool, and
// runs their nodes. A test whose tool is not on the PATH skips. It needs Linux.
package deploytest
