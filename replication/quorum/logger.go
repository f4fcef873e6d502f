package quorum

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes Raft's messages to logger. Only its errors concern an operator: it warns of every election.
func raftLogger(logger *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l.RegisterSink(&logSink{logger})
	return l
}

// routine are errors that come of a member's absence, which the transport reports once, or of a change of leader.
var routine = map[string]bool{
	"failed to heartbeat to": true, "failed to appendEntries to": true, "failed to make requestVote RPC": true,
	"failed to get log": true, "failed to install snapshot": true, "failed to send snapshot to": true,
	"peer has newer term, stopping replication": true,
}

type logSink struct{ logger *slog.Logger }

func (s *logSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	ours := slog.LevelDebug
	if level >= hclog.Error && !routine[message] {
		ours = slog.LevelWarn
	}
	if !s.logger.Enabled(context.Background(), ours) {
		return
	}
	// The values include Raft's own live structures, which a handler must not keep or walk.
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = fmt.Sprint(arg)
	}
	s.logger.Log(context.Background(), ours, "raft: "+message, texts...)
}
