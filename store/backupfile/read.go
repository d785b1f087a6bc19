package backupfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// maxFrame is well above the largest value that etcd can be set up to take.
const maxFrame = 16 << 20

// ErrInvalid is in the error for a file that is no backup, is not whole, or is of a later format.
var ErrInvalid = errors.New("the backup cannot be used")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Read reads a file to its end, and calls begin for each header and add for each entry. What
// they were given is known to be sound only once it has returned the trailer, whose seal is
// for the caller to check.
func Read(file io.Reader, begin func(*model.BackupHeader) error, add func(*model.BackupEntry) error) (*model.BackupTrailer, error) {
	buffered := bufio.NewReaderSize(file, 64<<10)
	if err := readFormat(buffered); err != nil {
		return nil, err
	}
	zip, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return nil, err
	}
	defer zip.Close()

	var (
		frames, digest = bufio.NewReader(zip), sha256.New()
		raw, last      []byte
		begun          bool
	)
	for {
		frame := new(model.BackupFrame)
		raw, err = readFrame(frames, raw, frame)
		if err != nil {
			return nil, explain(err)
		}
		switch entry := frame.GetEntry(); {
		case frame.GetHeader() != nil:
			begun, last, err = true, nil, begin(frame.GetHeader())
		case begun && bytes.Compare(last, entry.GetKey()) < 0:
			last, err = entry.GetKey(), add(entry)
		case begun && frame.GetTrailer() != nil:
			return frame.GetTrailer(), checkEnd(frames, digest.Sum(nil), frame.GetTrailer())
		default:
			err = invalid("it is damaged: its parts are out of order")
		}
		if err != nil {
			return nil, err
		}
		digest.Write(raw)
	}
}

func readFormat(file *bufio.Reader) error {
	start, err := file.Peek(len(magic) + 8)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	line, _, whole := strings.Cut(string(start), "\n")
	number, ours := strings.CutPrefix(line, magic)
	switch n, err := strconv.Atoi(number); {
	case len(start) == 0:
		return invalid("it is empty")
	case !whole && strings.HasPrefix(magic+strconv.Itoa(format), line):
		return explain(io.EOF)
	case ours && strings.HasSuffix(number, "\r"), bytes.Contains(start, []byte("s\x00h\x00i\x00n\x00")), strings.HasPrefix(line, "\ufeff"+magic):
		return invalid("it has been converted as if it were text; copy it as binary")
	case !ours || !whole || err != nil || n < format:
		return invalid("it is not a file of `shingle store backup`")
	case n > format:
		return invalid("it has format %d, and this release reads only format %d; use the later release that wrote it", n, format)
	}
	_, err = file.Discard(len(line) + 1)
	return err
}

// readFrame returns the frame's bytes with their length, in buffer if they fit.
func readFrame(frames *bufio.Reader, buffer []byte, frame *model.BackupFrame) ([]byte, error) {
	size, err := binary.ReadUvarint(frames)
	if err != nil {
		return nil, err
	}
	if size > maxFrame {
		return nil, errors.New("a part is too large")
	}
	buffer = binary.AppendUvarint(buffer[:0], size)
	start := len(buffer)
	buffer = slices.Grow(buffer, int(size))[:start+int(size)]
	if _, err := io.ReadFull(frames, buffer[start:]); err != nil {
		return nil, err
	}
	return buffer, proto.Unmarshal(buffer[start:], frame)
}

func checkEnd(frames *bufio.Reader, digest []byte, trailer *model.BackupTrailer) error {
	if !bytes.Equal(digest, trailer.GetDigest()) {
		return invalid("it is damaged: its checksum is wrong")
	}
	switch _, err := frames.ReadByte(); {
	case err == nil:
		return invalid("it is damaged: there is more after its end")
	case !errors.Is(err, io.EOF):
		return explain(err)
	}
	return nil
}

func explain(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("it is cut short")
	}
	return invalid("it is damaged: %v", err)
}
