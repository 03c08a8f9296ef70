package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"vendofs/fault"
)

// MaxLine is the longest line, without its newline, that is written or read. A longer one is corrupt.
const MaxLine = 1 << 20

// scanned is one line of a ledger that is not empty.
type scanned struct {
	Number int    // counted from 1, empty lines included
	Text   []byte // without the newline, cut at MaxLine, and valid only during the visit
	Err    error  // why the line is corrupt; nil if it is intact

	record record
	fields *object
}

// snapshot reads by name, so that it sees what anyone else who opens the ledger sees.
func snapshot(dir string, read func(*io.SectionReader) error) error {
	f, err := os.Open(filepath.Join(dir, FileName))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return read(io.NewSectionReader(f, 0, info.Size()))
}

// scan visits each line, and says whether the last one lacks its newline.
func scan(r io.Reader, visit func(scanned) error) (open bool, err error) {
	in := bufio.NewReaderSize(r, 64<<10)
	var fields object
	var text []byte
	for number := 1; ; number++ {
		text, err = text[:0], bufio.ErrBufferFull
		length := 0
		for errors.Is(err, bufio.ErrBufferFull) {
			var part []byte
			part, err = in.ReadSlice('\n')
			part = bytes.TrimSuffix(part, []byte{'\n'})
			text, length = append(text, part[:min(len(part), MaxLine-len(text))]...), length+len(part)
		}
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return false, fmt.Errorf("reading line %d: %w", number, err)
		}
		if line := (scanned{Number: number, Text: text, fields: &fields}); length > MaxLine || len(bytes.TrimSpace(text)) > 0 {
			if length > MaxLine {
				line.Err = tooLong(length)
			} else {
				line.record, line.Err = fields.parse(text)
			}
			if err := visit(line); err != nil {
				return false, err
			}
		}
		if last {
			return length > 0, nil
		}
	}
}

func tooLong(length int) error {
	return fault.New(fault.TooLarge, "a ledger line of %d bytes is over the limit of %d", length, MaxLine)
}
