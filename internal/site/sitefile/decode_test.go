package sitefile

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Other messages stand in for the kinds of field that a SiteConfig may gain.
func TestOtherKindsOfField(t *testing.T) {
	for _, tc := range []struct {
		file          string
		into          proto.Message
		want, wantErr string
	}{
		{file: "{role: tenant, ttl: 1.5s}", into: new(shinglev1.Token), want: "role: TENANT ttl { seconds: 1 nanos: 500000000 }"},
		{file: "{shared: Yes, vouched: 'true', certificate_only: off}", into: new(shinglev1.Domain), want: "shared: true vouched: true"},
		{file: "a: [1]", into: new(structpb.Struct), want: `fields { key: "a" value { list_value { values { number_value: 1 } } } }`},
		{file: "1.10", into: new(wrapperspb.StringValue), want: `value: "1.10"`},
		{file: "'0.5'", into: new(wrapperspb.DoubleValue), want: "value: 0.5"},
		{file: "0.5", into: new(wrapperspb.FloatValue), want: "value: 0.5"},
		{file: "aGk=", into: new(wrapperspb.BytesValue), want: `value: "hi"`},
		{file: "9007199254740993", into: new(wrapperspb.Int64Value), want: "value: 9007199254740993"},
		{file: "4294967295", into: new(wrapperspb.UInt32Value), want: "value: 4294967295"},

		{file: "role: root", into: new(shinglev1.Token), wantErr: `line 1: role: expected one of operator, provisioner, tenant, viewer but found "root"`},
		{file: "ttl: 30", into: new(shinglev1.Token), wantErr: `line 1: ttl: expected a time with its unit, such as 250ms, 30s, 5m, 1h or 365d, but found "30"`},
		{file: "shared: 2", into: new(shinglev1.Domain), wantErr: `line 1: shared: expected true or false but found "2"`},
		{file: "-1", into: new(wrapperspb.UInt64Value), wantErr: `line 1: expected a number within the field's range but found "-1"`},
	} {
		t.Run(tc.file, func(t *testing.T) {
			node, err := readDocument(tc.file)
			if err != nil {
				t.Fatal(err)
			}
			var gotErr string
			if err := (element{node: node}).decodeMessage(tc.into.ProtoReflect()); err != nil {
				gotErr = err.Error()
			}
			if gotErr != tc.wantErr {
				t.Errorf("got error %q, want %q", gotErr, tc.wantErr)
			}
			checkMessage(t, tc.into, tc.want)
		})
	}
}
