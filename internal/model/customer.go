package model

import (
	"cmp"
	"strings"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// These sentences are for the person who owns a domain, and are shown under the platform's name.
// So "we" is the platform, and none names a tenant, a site, a command or Shingle.
const (
	ourFault    = " This is on our side, and there is nothing that you need to change."
	originFault = "Visitors to NAME are seeing an error, because the server behind the site "
)

var customerSentences = map[pb.Problem_Code]string{
	pb.Problem_DNS_UNAVAILABLE:   "We could not look up the DNS records of NAME, and will try again. If this goes on, check with your DNS provider that the domain is active.",
	pb.Problem_PROBE_UNAVAILABLE: "We could not check whether NAME reaches us, and will try again." + ourFault,

	pb.Problem_PROOF_MISSING:        "We cannot yet confirm that NAME is yours. Add the DNS records that we have given you, at the provider that manages your domain.",
	pb.Problem_PROOF_WRONG:          "NAME has a record to confirm that it is yours, but its value is not the one that we gave you. Replace the value with ours.",
	pb.Problem_NAME_IN_USE:          "NAME is connected to another account. Remove that account's DNS records, and keep only the ones that we have given you.",
	pb.Problem_VOUCHING_REQUIRED:    "NAME cannot be connected by DNS records alone. Contact support to have it connected.",
	pb.Problem_FRESH_PROOF_REQUIRED: "NAME was connected to another account. To move it to yours, add the new TXT record that we have given you.",

	pb.Problem_RECORD_MISSING:    "NAME does not point anywhere yet. Add the DNS records that we have given you, at the provider that manages your domain.",
	pb.Problem_RECORD_WRONG:      "NAME points somewhere else, so not all visitors reach your site. Replace its A, AAAA and CNAME records with the ones that we have given you.",
	pb.Problem_STRAY_AAAA:        "NAME has an AAAA record that sends some visitors somewhere else. Delete that record.",
	pb.Problem_CDN_IN_FRONT:      "Another service answers for NAME, and does not pass visitors on to us. Turn off its proxy for this name, or point it at the address that we have given you.",
	pb.Problem_CDN_REDIRECT_LOOP: "A service in front of NAME connects to us without encryption, so visitors are redirected for ever. Set its SSL mode to Full, or turn off its proxy for this name.",
	pb.Problem_TARGET_UNRESOLVED: "The DNS records of NAME are right, but our own address cannot be found." + ourFault,

	pb.Problem_CAA_FORBIDS:        "A CAA record of NAME does not let us get its security certificate. Add the CAA record that we have given you.",
	pb.Problem_DELEGATION_MISSING: "NAME needs one more DNS record before we can get its security certificate. Add the _acme-challenge record that we have given you.",
	pb.Problem_DELEGATION_WRONG:   "The _acme-challenge record of NAME points somewhere else, so we cannot get its security certificate. Replace its value with ours.",

	pb.Problem_AWAITING_ALLOWANCE: "NAME is waiting its turn for a security certificate. There is nothing that you need to do.",
	pb.Problem_CA_REFUSED:         "The certificate authority has declined to issue a security certificate for NAME. We will try again; contact support if this goes on.",
	pb.Problem_CA_UNREACHABLE:     "We could not reach the authority that issues the security certificate for NAME, and will try again. There is nothing that you need to do.",
	pb.Problem_VALIDATION_FAILED:  "The certificate authority could not confirm that NAME points to us, and we will try again. Check that its DNS records are the ones that we have given you.",
	pb.Problem_ISSUING_PAUSED:     "The security certificate for NAME is delayed." + ourFault,
	pb.Problem_NAME_NOT_ELIGIBLE:  "No public authority issues a security certificate for NAME. Use another name, or upload a certificate of your own.",
	pb.Problem_RENEWAL_FAILING:    "We have not been able to renew the security certificate of NAME. Unless we can soon, visitors will see a warning.",
	pb.Problem_UPLOAD_EXPIRING:    "The security certificate that you uploaded for NAME expires soon, or has expired. Upload a new one, or visitors will see a warning.",

	pb.Problem_TENANT_SUSPENDED: "NAME is offline, because its account is suspended. Contact support.",

	pb.Problem_ORIGIN_REFUSED: originFault + "refuses connections.",
	pb.Problem_ORIGIN_TIMEOUT: originFault + "does not answer in time.",
	pb.Problem_ORIGIN_TLS:     originFault + "has no valid security certificate.",
	pb.Problem_ORIGIN_DNS:     originFault + "cannot be found.",
	pb.Problem_ORIGIN_RESET:   originFault + "hangs up without answering.",
}

// CustomerSentence returns what to tell the owner of a name about a problem with it.
func CustomerSentence(code pb.Problem_Code, name string) string {
	return strings.Replace(cmp.Or(customerSentences[code], "There is a problem with NAME. Contact support."), "NAME", name, 1)
}
