// Package cluster tests real processes as a cluster, under load from real clients, while nodes are killed, paused, cut
// off, wiped and deprived of power. The clients write a [History], which is checked against what the cluster promises.
//
// A test that fails names a folder that holds the history, and each node's settings, log and data. The scenarios need
// Linux, and the power cut needs root.
package cluster
