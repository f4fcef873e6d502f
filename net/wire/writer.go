package wire

import "encoding/binary"

// Writer appends fields to B, and allocates only when B is out of room.
type Writer struct {
	B        []byte
	Flexible bool
}

// Int16 writes two bytes.
func (w *Writer) Int16(v int16) { w.B = binary.BigEndian.AppendUint16(w.B, uint16(v)) }

// Int32 writes four bytes.
func (w *Writer) Int32(v int32) { w.B = binary.BigEndian.AppendUint32(w.B, uint32(v)) }

// Int64 writes eight bytes.
func (w *Writer) Int64(v int64) { w.B = binary.BigEndian.AppendUint64(w.B, uint64(v)) }

// UUID writes sixteen bytes.
func (w *Writer) UUID(v [16]byte) { w.B = append(w.B, v[:]...) }

// Uvarint writes an unsigned varint.
func (w *Writer) Uvarint(v uint32) { w.B = binary.AppendUvarint(w.B, uint64(v)) }

// ArrayLen writes the length of an array or of bytes; -1 stands for null.
func (w *Writer) ArrayLen(n int) {
	if w.Flexible {
		w.Uvarint(uint32(n + 1))
	} else {
		w.Int32(int32(n))
	}
}

func (w *Writer) stringLen(n int) {
	if w.Flexible {
		w.Uvarint(uint32(n + 1))
	} else {
		w.Int16(int16(n))
	}
}

// String writes s, which is at most MaxStringLen long.
func (w *Writer) String(s string) {
	w.stringLen(len(s))
	w.B = append(w.B, s...)
}

// StringBytes is String for a string that a Reader returned.
func (w *Writer) StringBytes(s []byte) {
	w.stringLen(len(s))
	w.B = append(w.B, s...)
}

// Message writes a nullable string of our own wording: null if it is empty, and cut short if it is too long.
func (w *Writer) Message(s string) {
	if s == "" {
		w.stringLen(-1)
		return
	}
	w.String(s[:min(len(s), MaxStringLen)])
}

// NoTags ends a structure that has no tagged fields.
func (w *Writer) NoTags() {
	if w.Flexible {
		w.B = append(w.B, 0)
	}
}
