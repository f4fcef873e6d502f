package quorum

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

// identity tells a node that has lost its disk, and with it its votes, from the voter that it used to be.
type identity struct {
	Node      int32  `json:"node"`
	Directory string `json:"directory"`
}

func newIdentity(node int32) identity { return identity{Node: node, Directory: randomID()} }

func randomID() string {
	var id [16]byte
	rand.Read(id[:])
	return metadata.FormatID(id)
}

func (id identity) serverID() raft.ServerID {
	return raft.ServerID(fmt.Sprintf("%d:%s", id.Node, id.Directory))
}

func parseIdentity(id raft.ServerID) identity {
	node, directory, _ := strings.Cut(string(id), ":")
	n, _ := strconv.ParseInt(node, 10, 32)
	return identity{Node: int32(n), Directory: directory}
}

func (id identity) directoryID() (directory [16]byte) {
	b, _ := base64.RawURLEncoding.DecodeString(id.Directory)
	copy(directory[:], b)
	return directory
}

func (id identity) valid() bool {
	return id.Node >= 0 && metadata.FormatID(id.directoryID()) == id.Directory
}

func (id *identity) code(c *coder) {
	number(c, &id.Node)
	text(c, &id.Directory)
}

// seat is a controller's place in Raft's configuration.
type seat struct {
	identity
	votes bool
	// heir marks one that came back with a new directory, and is owed the vote of its former self. It stays set when
	// the vote is given, because Raft races with itself if the address of a member that it reaches is changed.
	heir bool
	// group is random, and the same in every seat from the founding on. It tells two logs apart before either has
	// been applied, and so before the cluster's id is known.
	group   string
	address string
}

// server packs what Raft has no field for into the address, which only our transport reads.
func (s seat) server() raft.Server {
	server := raft.Server{ID: s.serverID(), Suffrage: raft.Nonvoter}
	if s.votes {
		server.Suffrage = raft.Voter
	}
	server.Address = raft.ServerAddress(fmt.Sprintf("%s %s %t %s", server.ID, s.group, s.heir, s.address))
	return server
}

func parseSeat(server raft.Server) seat {
	s := seat{identity: parseIdentity(server.ID), votes: server.Suffrage == raft.Voter}
	if fields := strings.SplitN(string(server.Address), " ", 4); len(fields) == 4 {
		s.group, s.heir, s.address = fields[1], fields[2] == "true", fields[3]
	}
	return s
}

type roster []seat

func (r roster) where(wanted func(seat) bool) roster {
	return slices.DeleteFunc(slices.Clone(r), func(s seat) bool { return !wanted(s) })
}

func (r roster) voters() roster { return r.where(func(s seat) bool { return s.votes }) }

func (r roster) without(id identity) roster {
	return r.where(func(s seat) bool { return s.identity != id })
}

func (r roster) find(id identity) (seat, bool) {
	if i := slices.IndexFunc(r, func(s seat) bool { return s.identity == id }); i >= 0 {
		return r[i], true
	}
	return seat{}, false
}

func (r roster) hasVoter(id identity) bool {
	s, _ := r.find(id)
	return s.votes
}

// firstEntry returns the entry that founds a new group of these voters.
func (r roster) firstEntry() *raft.Log {
	var configuration raft.Configuration
	group := randomID()
	for _, s := range r {
		s.votes, s.group = true, group
		configuration.Servers = append(configuration.Servers, s.server())
	}
	return &raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(configuration)}
}
