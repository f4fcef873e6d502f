package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (s *Server) removeRaftVoter(c *call, req *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	ctx, cancel := adminContext(c, untimed)
	defer cancel()
	err := s.checkVoterChange(ctx, req.ClusterID, req.VoterID, req.VoterDirectoryID)
	if err == nil {
		err = s.quorum.RemoveVoter(ctx, req.VoterID, req.VoterDirectoryID)
	}
	resp := kmsg.NewPtrRemoveRaftVoterResponse()
	resp.ErrorCode, resp.ErrorMessage = adminError(err)
	return resp
}
