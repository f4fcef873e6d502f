// Package clients runs other people's Kafka clients and tools, unchanged, against the real binary.
//
// Its tests have the build tag "clients". Run them with make test-clients, which first installs the programs.
package clients
