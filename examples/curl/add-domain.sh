#!/bin/sh
# A platform's back end, in curl and jq. It adds a customer's domain, shows the DNS records
# that the customer must set, and waits until the domain is served.
#
#   examples/curl/add-domain.sh acme shop.example.com https://app.example.net
#
# It reads the API's URL from SHINGLE_API and a provisioner's token from SHINGLE_TOKEN.
# Each write creates or updates, so it is safe to run again.
set -eu
[ $# -eq 3 ] || { echo "usage: $0 TENANT HOSTNAME ORIGIN_URL" >&2; exit 2; }

escape() { jq -rn --arg text "$1" '$text | @uri'; }
tenant=tenants/$(escape "$1")
site=$tenant/sites/web
name=$tenant/domains/$(escape "$2")

# api METHOD ROUTE [BODY] leaves the answer in $reply, or ends the script with the error.
# The token goes by standard input, as other users can read a command's arguments.
api() {
	reply=$(curl -sS --fail-with-body -X "$1" -H @- ${3:+--data-raw "$3"} "$SHINGLE_API/v1/$2" <<-END
		authorization: Bearer $SHINGLE_TOKEN
	END
	) || { printf '%s\n' "$reply" >&2; exit 1; }
}
show() { printf '%s' "$reply" | jq -r "$1"; }

api PATCH "$tenant?allow_missing=true" '{}'
api PATCH "$site?allow_missing=true" "$(jq -n --arg url "$3" '{config: {origins: {app: {url: $url}}}}')"
api PATCH "$name?allow_missing=true" "$(show '{site: .name}')"
show '.dns_records[] | select(.optional | not) | "Set this record: \(.name) \(.type) \(.value)"'

# Shingle checks DNS by itself, and then gets the certificate.
shown=
until [ "$(show .state)" = ACTIVE ]; do
	problem=$(show '.problems[0].message // empty')
	if [ -n "$problem" ] && [ "$problem" != "$shown" ]; then
		printf 'Waiting: %s\n' "$problem"
		shown=$problem
	fi
	sleep 1
	api GET "$name"
done

url=$(show '"https://\(.hostname)/"')
api POST changes:wait "$(show '{change_token}')"
echo "$url is served"
