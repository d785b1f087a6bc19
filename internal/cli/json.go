package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const indent = "  "

func printJSON(w io.Writer, m proto.Message) error {
	text, err := marshalJSON(m, "")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, text)
	return err
}

// printJSONList prints an object whose one key holds the messages.
func printJSONList[M message](w *bufio.Writer, key string, messages iter.Seq2[M, error]) error {
	fmt.Fprintf(w, "{\n%s%q: [", indent, key)
	separator, end := "", "]"
	for m, err := range messages {
		if err != nil {
			return err
		}
		text, err := marshalJSON(m, indent+indent)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprint(w, separator, "\n", indent+indent, text); err != nil {
			return err
		}
		separator, end = ",", "\n"+indent+"]"
	}
	fmt.Fprintf(w, "%s\n}\n", end)
	return w.Flush()
}

// marshalJSON returns m with prefix before each line but the first. The spacing
// is redone since protojson varies its own on purpose.
func marshalJSON(m proto.Message, prefix string) (string, error) {
	raw, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return "", err
	}
	return indentJSON(raw, prefix)
}

func indentJSON(raw []byte, prefix string) (string, error) {
	var out bytes.Buffer
	err := json.Indent(&out, []byte(textutil.PrintableJSON(string(raw))), prefix, indent)
	return out.String(), err
}
