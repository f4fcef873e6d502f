package metadata

import (
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// Apply returns the image after c, and a verdict on each of c's items: nil, or why that item was refused.
// A command that is not a list has one item. If nothing changed, the image is m itself.
//
// Apply trusts nothing in c, which was decided from an older image and may be in the log twice. It has no side
// effects, so discarding the image makes it a dry run. The image keeps references into c.
func (m *Image) Apply(c Command) (*Image, []error) {
	d := m.draft()
	verdicts := c.apply(d)
	if !d.changed {
		return m, verdicts
	}
	next := d.finish()
	next.step = m.step.next(d.touched)
	return next, verdicts
}

// draft is an image in the making. Its trees are the old image's until finish; names and ids hold the changes.
type draft struct {
	Image
	names, ids *iradix.Txn[*Topic]
	owned      map[TopicID]*Topic // Those whose partitions no image shares yet.
	touched    []TopicID
	changed    bool
}

func (m *Image) draft() *draft {
	return &draft{Image: *m, names: m.byName.Txn(), ids: m.byID.Txn(), owned: map[TopicID]*Topic{}}
}

func (d *draft) finish() *Image {
	m := d.Image // A copy, or the image would keep the transactions alive.
	m.byName, m.byID = d.names.Commit(), d.ids.Commit()
	return &m
}

// topic looks among the topics as they are now.
func (d *draft) topic(id TopicID) *Topic {
	t, _ := d.ids.Get(id[:])
	return t
}

// checkNewName is [Image.CheckNewName] among the topics as they are now.
func (d *draft) checkNewName(name string) error {
	colliding, _ := d.names.Get(appendFolded(nil, name))
	return checkNewName(name, colliding)
}

// put adds a topic, or replaces the one with its id and name.
func (d *draft) put(t *Topic) {
	if d.owned[t.ID] != t {
		delete(d.owned, t.ID)
	}
	d.names.Insert(appendFolded(nil, t.Name), t)
	if old, replaced := d.ids.Insert(slices.Clone(t.ID[:]), t); replaced {
		d.usage = d.usage.minus(old.usage())
	}
	d.usage = d.usage.plus(t.usage())
	d.touch(t.ID)
}

func (d *draft) remove(t *Topic) {
	d.names.Delete(appendFolded(nil, t.Name))
	d.ids.Delete(t.ID[:])
	d.usage = d.usage.minus(t.usage())
	d.touch(t.ID)
}

func (d *draft) touch(id TopicID) {
	d.touched = append(d.touched, id)
	d.changed = true
}
