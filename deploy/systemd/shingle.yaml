# Settings of `shingle standalone`. Each of its flags can be a line here: see --help.
# After a change, run `systemctl reload shingle`.

# Required: this machine's public addresses, at which customers point their domains.
#edge-ips: [192.0.2.1, "2001:db8::1"]

# Required: read the CA's terms, at https://letsencrypt.org/repository/, and then say true.
acme-agree-terms: false
acme-directory: https://acme-v02.api.letsencrypt.org/directory
#acme-email: ops@platform.example

# More CAs, for the names that CAA records, a limit or an outage keep from the first. Read their terms too.
#acme-fallback:
#  - directory: https://acme.ca.example/directory
#    eab-key-id: KEY-ID
#    eab-key-file: /etc/shingle/eab.key
#    limits: orders=100/1h,renewals=counted

# Origins must have public addresses, or be in these ranges. Every tenant may use them.
#allow-origins: [10.0.0.0/8]

# A name with a wildcard record, *.edge.platform.example, that leads to this machine.
# Customers then point a CNAME there, and need not know its addresses.
#cname-target: edge.platform.example

# The store and its key. Keep a copy of the file `key` in there, away from this machine.
data: /var/lib/shingle

#access-log: /var/log/shingle/access.log
#metrics-addr: 127.0.0.1:9464
