// Package volume gives a test a real file system of its own, which it can fill up or deprive of power. It needs Linux
// and root.
package volume
