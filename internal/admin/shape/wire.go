package shape

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Wire is [JSON] for a message in protobuf's binary form. It also fails with [ErrSyntax].
func Wire(encoded []byte, message protoreflect.MessageDescriptor, maxValues int) (Size, error) {
	w := walker{maxValues: maxValues}
	err := w.message(encoded, message, 1)
	return Size{Bytes: len(encoded), Values: w.values}, err
}

// Of is [Wire] for a message that has yet to be sent.
func Of(m proto.Message) (Size, error) {
	encoded, err := proto.Marshal(m)
	if err != nil {
		return Size{Bytes: proto.Size(m)}, nil //nolint:nilerr // Sending it will say what is wrong.
	}
	return Wire(encoded, m.ProtoReflect().Descriptor(), math.MaxInt)
}

type walker struct{ values, maxValues int }

func (w *walker) message(encoded []byte, message protoreflect.MessageDescriptor, depth int) error {
	if depth > maxWireDepth {
		return errDeep(maxWireDepth)
	}
	for width := 0; len(encoded) > 0; {
		number, kind, tag := protowire.ConsumeTag(encoded)
		if tag < 0 || kind == protowire.StartGroupType { // proto3 has no groups, and they nest
			return ErrSyntax
		}
		length := protowire.ConsumeFieldValue(number, kind, encoded[tag:])
		if length < 0 {
			return ErrSyntax
		}
		values := 1
		if field := message.Fields().ByNumber(number); field != nil && kind == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(encoded[tag:])
			if field.IsPacked() {
				values = max(1, len(content)) // each takes a byte or more
			} else if field.Message() != nil {
				if err := w.message(content, field.Message(), depth+1); err != nil {
					return err
				}
			}
		}
		width, w.values, encoded = width+values, w.values+values, encoded[tag+length:]
		switch {
		case width > MaxWidth:
			return errWide
		case w.values > w.maxValues:
			return errMany(w.maxValues)
		}
	}
	return nil
}
