package metadata

import "fmt"

// Command is one entry of the metadata log.
type Command interface {
	kind() kind
	encode(e *encoder)
	apply(d *draft) []error
}

// kind is a command's first field. The values are stored: never change one. A new kind needs a new [FormatVersion],
// and may be proposed only once every node reads that version.
type kind int64

const (
	kindRegisterNode       kind = 1
	kindCreateTopics       kind = 2
	kindDeleteTopics       kind = 3
	kindReserveProducerIDs kind = 4
	kindSetNodeStates      kind = 5
	kindUnregisterNode     kind = 6
	kindDisownReplicas     kind = 7
	kindChangePartitions   kind = 8
	kindElectLeaders       kind = 9
	kindReassign           kind = 10
	kindAddPartitions      kind = 11
	kindSetConfigs         kind = 12
)

// EncodeCommand returns c's kind and fields, sealed.
func EncodeCommand(c Command) []byte {
	var e encoder
	e.int(int64(c.kind()))
	c.encode(&e)
	return Seal(e.b)
}

// DecodeCommand undoes [EncodeCommand]. Its errors wrap [ErrDamaged] or [ErrNewerFormat].
func DecodeCommand(sealed []byte) (Command, error) {
	return decodeSealed(sealed, func(d *decoder) Command {
		switch k := kind(d.int()); k {
		case kindRegisterNode:
			return decodeRegisterNode(d)
		case kindCreateTopics:
			return decodeCreateTopics(d)
		case kindDeleteTopics:
			return decodeDeleteTopics(d)
		case kindReserveProducerIDs:
			return decodeReserveProducerIDs(d)
		case kindSetNodeStates:
			return decodeSetNodeStates(d)
		case kindUnregisterNode:
			return decodeUnregisterNode(d)
		case kindDisownReplicas:
			return decodeDisownReplicas(d)
		case kindChangePartitions:
			return decodeChangePartitions(d)
		case kindElectLeaders:
			return decodeElectLeaders(d)
		case kindReassign:
			return decodeReassign(d)
		case kindAddPartitions:
			return decodeAddPartitions(d)
		case kindSetConfigs:
			return decodeSetConfigs(d)
		default:
			d.fail(fmt.Sprintf("there is no command of kind %d", k))
			return nil
		}
	})
}
