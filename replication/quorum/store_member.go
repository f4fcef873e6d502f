package quorum

import (
	"encoding/json"
	"fmt"

	"penstock/replication/metadata"
)

// The keys under which Raft keeps its term and its vote.
const (
	termKey          = "CurrentTerm"
	voteTermKey      = "LastVoteTerm"
	voteCandidateKey = "LastVoteCand"
)

// memberKey is the one key that is stored. It is written with the file, so its absence is damage and never "not yet".
var memberKey = []byte("member")

// member is all that a member of the group must remember besides the log. It is stored as sealed JSON.
type member struct {
	Identity identity `json:"identity"`
	Term     uint64   `json:"term"`
	// Raft writes the vote's term and then its candidate. If they were stored apart, a crash between the two would
	// give the previous candidate a vote in the new term, with no look at its log.
	VoteTerm      uint64 `json:"voteTerm"`
	VoteCandidate []byte `json:"voteCandidate"`
	// Installing is the index of the last snapshot that was to take the place of the log.
	Installing uint64 `json:"installing,omitempty"`
}

func (s *store) readMember() error {
	sealed, err := guarded(func() ([]byte, error) { return s.backend.Get(memberKey) })
	if err != nil {
		return err
	}
	payload, err := metadata.Unseal(sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, &s.member)
}

func (s *store) writeMember(m member) error {
	payload, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := s.write(func() error { return s.backend.Set(memberKey, metadata.Seal(payload)) }); err != nil {
		return err
	}
	s.member = m
	return nil
}

func (s *store) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case termKey:
		return s.member.Term, nil
	case voteTermKey:
		return s.member.VoteTerm, nil
	}
	return 0, unknownKey(key)
}

func (s *store) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case termKey:
		if next := s.member; next.Term != value {
			next.Term = value
			// Raft would panic at an error. The failure has been reported, and a broken store takes no vote and no
			// entry, so nothing can come to rest on a term that is not on disk.
			_ = s.writeMember(next)
		}
		return nil
	case voteTermKey:
		s.heldVoteTerm = value
		return nil
	}
	return unknownKey(key)
}

func (s *store) Get(key []byte) ([]byte, error) {
	if string(key) != voteCandidateKey {
		return nil, unknownKey(key)
	}
	return s.member.VoteCandidate, nil
}

func (s *store) Set(key, value []byte) error {
	if string(key) != voteCandidateKey {
		return unknownKey(key)
	}
	next := s.member
	next.VoteTerm, next.VoteCandidate = s.heldVoteTerm, value
	return s.writeMember(next)
}

func unknownKey(key []byte) error {
	return fmt.Errorf("raft uses the key %q, which has no place in the store", key)
}
