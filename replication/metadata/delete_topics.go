package metadata

import "fmt"

// DeleteTopics deletes each of the topics. It names them by id, so that a late copy of the command cannot hit a new
// topic of the same name. Deleting a topic again succeeds and changes nothing.
type DeleteTopics struct{ IDs []TopicID }

func (c DeleteTopics) apply(d *draft) []error {
	verdicts := make([]error, len(c.IDs))
	for i, id := range c.IDs {
		if t := d.topic(id); t != nil {
			d.remove(t)
		} else if d.TopicByID(id) == nil && !d.WasDeleted(id) {
			verdicts[i] = fmt.Errorf("%w: %s", ErrUnknownTopicID, FormatID(id))
		}
	}
	d.deleted = d.deleted.with(d.touched)
	return verdicts
}

func (DeleteTopics) kind() kind { return kindDeleteTopics }

func (c DeleteTopics) encode(e *encoder) { encodeList(e, c.IDs, e.id) }

func decodeDeleteTopics(d *decoder) DeleteTopics { return DeleteTopics{IDs: decodeList(d, d.id)} }
