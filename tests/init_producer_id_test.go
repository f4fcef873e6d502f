package tests

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

func askProducerID(c *harness.Conn, version int16, transaction *string, id int64, epoch int16) *kmsg.InitProducerIDResponse {
	req := &kmsg.InitProducerIDRequest{Version: version, TransactionalID: transaction, ProducerID: id, ProducerEpoch: epoch}
	return c.Do(req).(*kmsg.InitProducerIDResponse)
}

func TestInitProducerIDGivesAFreshIDAtEveryVersion(t *testing.T) {
	c := harness.Start(t).Dial()
	last := askProducerID(c, 5, nil, -1, -1).ProducerID
	for version := range int16(6) {
		got := askProducerID(c, version, nil, last, 3)
		if got.ErrorCode != 0 || got.ProducerID <= last || got.ProducerEpoch != 0 {
			t.Errorf("after id %d, version %d gives %+v", last, version, got)
		}
		last = got.ProducerID
	}
}

func TestInitProducerIDRefusals(t *testing.T) {
	c := harness.Start(t).Dial()
	for what, each := range map[string]struct {
		got  *kmsg.InitProducerIDResponse
		want *kerr.Error
	}{
		"an id without an epoch":    {askProducerID(c, 5, nil, 5, -1), kerr.InvalidRequest},
		"an epoch without an id":    {askProducerID(c, 5, nil, -1, 2), kerr.InvalidRequest},
		"an empty transactional id": {askProducerID(c, 5, new(""), -1, -1), kerr.InvalidRequest},
		"a transactional id":        {askProducerID(c, 0, new("payments"), -1, -1), kerr.TransactionalIDAuthorizationFailed},
	} {
		wantAdminCode(t, what, each.got.ErrorCode, each.want)
		if each.got.ProducerID != -1 || each.got.ProducerEpoch != -1 {
			t.Errorf("%s: got %+v", what, each.got)
		}
	}
}
