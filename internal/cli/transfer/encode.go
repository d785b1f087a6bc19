package transfer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Unlike true and false, these stay text in a spreadsheet of any language.
const yes, no = "yes", "no"

// encode returns the row that [Options.decode] makes e of. What is unset is left empty.
func encode(e *shinglev1.Entry) (row cells, err error) {
	var id string
	row[colTenant], id = split(nameOf(e))
	switch t, s, d := e.GetTenant(), e.GetSite(), e.GetDomain(); {
	case t != nil:
		row[colKind], row[colDisplayName], row[colMetadata] = "tenant", t.GetDisplayName(), notesText(t.GetMetadata())
		row[colSuspended], row[colSuspendedStatus] = switchText(t.GetSuspended()), statusText(t.GetSuspendedStatus())
		row[colDNSLabel], row[colDelegationUID] = e.GetDnsLabel(), e.GetDelegationUid()
		if row[colQuota], err = messageText(t.GetQuota()); err == nil {
			row[colUsageAlert], err = messageText(t.GetUsageAlert())
		}
	case s != nil:
		row[colKind], row[colSite], row[colShared] = "site", id, switchText(s.GetShared())
		row[colAllowOrigins] = strings.Join(s.GetAllowedOriginRanges(), " ")
		row[colConfig], err = messageText(s.GetConfig())
	case d != nil:
		row[colKind], row[colDomain], row[colMetadata] = "domain", id, notesText(d.GetMetadata())
		owner, site := split(d.GetSite())
		row[colSite] = site
		if site != "" && owner != row[colTenant] {
			row[colSite] = owner + "/" + site
		}
		row[colVerified], row[colShared] = no, switchText(d.GetShared()) // so that --verified vouches for no pending claim
		if d.GetVouched() {
			row[colVerified] = yes
		}
		if e.GetProof() != shinglev1.Domain_PROOF_UNSPECIFIED {
			row[colProof] = e.GetProof().String()
		}
		row[colCertificateOnly], row[colHandOver] = switchText(d.GetCertificateOnly()), switchText(d.GetHandOver())
		row[colRedirect], row[colRedirectStatus] = d.GetRedirect().GetHostname(), statusText(d.GetRedirect().GetStatus())
		row[colRedirectHSTS], err = messageText(d.GetRedirect().GetHsts())
		if upload := d.GetCertificateUpload(); upload != nil {
			row[colCert], row[colKey] = strings.TrimSpace(upload.GetCertificatePem()), strings.TrimSpace(upload.GetPrivateKeyPem())
			row[colACMEDirectory], row[colACMEAccount] = e.GetAcmeDirectory(), e.GetAcmeAccount()
			if !d.GetHandOver() {
				row[colHandOver] = no // which an import does not assume
			}
		}
	case e.GetRedirects() != nil:
		err = encodeRedirects(&row, e.GetRedirects(), id)
	case e.GetDeploymentPolicy() != nil:
		row[colKind] = deploymentKind.String()
	default:
		err = errors.New("the API has a kind of record that this program does not know; use a newer shingle")
	}
	var platformErr, tenantErr error
	row[colPlatformPolicy], platformErr = messageText(cmp.Or(e.GetPlatformPolicy(), e.GetDeploymentPolicy()))
	row[colTenantPolicy], tenantErr = messageText(e.GetTenantPolicy())
	return row, cmp.Or(err, platformErr, tenantErr)
}

func switchText(on bool) string {
	if on {
		return yes
	}
	return ""
}

func statusText(status int32) string {
	if status == 0 {
		return ""
	}
	return strconv.Itoa(int(status))
}

func notesText(notes map[string]string) string {
	if len(notes) == 0 {
		return ""
	}
	return string(marshal(notes))
}

// marshal is [json.Marshal] without its escapes for HTML, and with those that a terminal needs.
func marshal[T string | map[string]string](value T) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(value) // it cannot fail for these types
	return []byte(textutil.PrintableJSON(strings.TrimSpace(b.String())))
}

func messageText(m proto.Message) (string, error) {
	if !m.ProtoReflect().IsValid() {
		return "", nil
	}
	raw, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
		return "", err
	}
	var b bytes.Buffer
	err = json.Compact(&b, raw) // protojson varies its spacing on purpose
	return textutil.PrintableJSON(b.String()), err
}

func appendCSV(b []byte, row []string) []byte {
	for c, text := range row {
		if text != "" && columns[c].form == textForm {
			row[c] = sheet.Protect(text)
		}
	}
	return sheet.AppendRow(b, row)
}

func appendJSON(b []byte, row []string) []byte {
	separator := byte('{')
	for c, text := range row {
		if text == "" {
			continue
		}
		b = append(strconv.AppendQuote(append(b, separator), columns[c].name), ':')
		separator = ','
		switch columns[c].form {
		case textForm:
			b = append(b, marshal(text)...)
		case switchForm:
			b = strconv.AppendBool(b, text == yes)
		case jsonForm:
			b = append(b, text...)
		}
	}
	return append(b, "}\n"...)
}
