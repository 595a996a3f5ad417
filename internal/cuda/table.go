package cuda

import "fmt"

// table gathers what a launch reads besides its arguments, and the room for its results.
// It goes to the scratch memory in one copy.
type table struct {
	address uint64
	data    []byte
}

// newTable ends the life of the last table, whose memory it takes over.
func (c *Context) newTable() *table {
	c.table = table{c.scratch, c.table.data[:0]}
	return &c.table
}

// add appends values to t, and returns the address that they will have on the device.
func add[T any](t *table, values []T) uint64 {
	for len(t.data)%8 != 0 {
		t.data = append(t.data, 0)
	}
	address := t.end()
	t.data = append(t.data, bytesOf(values)...)
	return address
}

func (t *table) end() uint64 { return t.address + uint64(len(t.data)) }

func (c *Context) send(t *table) error {
	if len(t.data) > stagingSize {
		return fmt.Errorf("describing one launch takes %d bytes, and at most %d fit", len(t.data), stagingSize)
	}
	return c.write(t.address, t.data)
}
