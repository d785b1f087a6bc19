// Package backupfile writes and reads the file of a backup, as a stream.
//
// The file is the line "shingle backup 1", in which the number is its format, and then
// Zstandard. In that are [model.BackupFrame] messages, each after its length as a varint.
// Every later release must read it.
package backupfile

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	magic  = "shingle backup "
	format = 1
	window = 1 << 20
)

// A Writer writes a backup, which is not whole until [Writer.Finish] has returned.
type Writer struct {
	zip    *zstd.Encoder
	digest hash.Hash
	frames *bufio.Writer
}

// NewWriter starts a file.
func NewWriter(w io.Writer) (*Writer, error) {
	if _, err := fmt.Fprintf(w, "%s%d\n", magic, format); err != nil {
		return nil, err
	}
	zip, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(window))
	digest := sha256.New()
	return &Writer{zip: zip, digest: digest, frames: bufio.NewWriter(io.MultiWriter(digest, zip))}, err
}

// Begin starts a snapshot. If one has been begun already, it is void.
func (w *Writer) Begin(h *model.BackupHeader) error {
	return w.write(&model.BackupFrame{Frame: &model.BackupFrame_Header{Header: h}})
}

// Add adds an entry, whose key must be after that of the last.
func (w *Writer) Add(e *model.BackupEntry) error {
	return w.write(&model.BackupFrame{Frame: &model.BackupFrame_Entry{Entry: e}})
}

// Finish ends the file with its digest, plain and as seal returns it.
func (w *Writer) Finish(seal func(digest []byte) *model.Sealed) error {
	if err := w.frames.Flush(); err != nil {
		return err
	}
	digest := w.digest.Sum(nil)
	if err := w.write(&model.BackupFrame{Frame: &model.BackupFrame_Trailer{Trailer: &model.BackupTrailer{Digest: digest, Seal: seal(digest)}}}); err != nil {
		return err
	}
	if err := w.frames.Flush(); err != nil {
		return err
	}
	return w.zip.Close()
}

func (w *Writer) write(frame *model.BackupFrame) error {
	_, err := protodelim.MarshalTo(w.frames, frame)
	return err
}
