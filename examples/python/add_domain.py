"""A platform's back end, with a generated client. It adds a customer's domain, and waits for the
webhook that says that the domain is served.

    python add_domain.py acme shop.example.com https://app.example.net

It reads the API's URL from SHINGLE_API and a provisioner's token from SHINGLE_TOKEN. Its receiver
is on loopback, which `shingle dev` allows. docs/guides/api.md says how to generate shingle_client.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import TypeVar

from shingle_client import AuthenticatedClient, models
from shingle_client.api.domain_service import domain_service_update_domain as update_domain
from shingle_client.api.site_service import site_service_update_site as update_site
from shingle_client.api.tenant_service import tenant_service_update_tenant as update_tenant
from shingle_client.api.webhook_service import webhook_service_create_webhook as create_webhook
from shingle_client.api.webhook_service import webhook_service_delete_webhook as delete_webhook
from standardwebhooks import Webhook, WebhookVerificationError

T = TypeVar("T")


def must(reply: T | models.Status) -> T:
    """Returns a call's result, or ends the program with its error."""
    if not isinstance(reply, models.Status):
        return reply
    reason = next(d.reason for d in reply.details if isinstance(d, models.ErrorInfo))
    fields = [v.field for d in reply.details if isinstance(d, models.BadRequest) for v in d.field_violations]
    sys.exit(f"{reason} [{', '.join(fields)}]: {reply.message}")


class Receiver(HTTPServer):
    verifier: Webhook
    live: set[str] = set()


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        # The signature is of the body's own bytes, so it is checked before they are parsed.
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            message = models.WebhookMessage.from_dict(self.server.verifier.verify(body, dict(self.headers)))
        except WebhookVerificationError:
            self.send_error(400)
            return
        # The domain is as it stands now, and may have gone or changed since the event.
        if message.data.domain and message.data.domain.state == models.DomainState.ACTIVE:
            self.server.live.add(message.data.domain.hostname)
        self.send_response(204)
        self.end_headers()


def main(tenant: str, hostname: str, origin: str) -> None:
    client = AuthenticatedClient(os.environ["SHINGLE_API"], token=os.environ["SHINGLE_TOKEN"])
    config = models.SiteConfig.from_dict({"origins": {"app": {"url": origin}}})
    must(update_tenant.sync(tenant, client=client, body=models.Tenant(), allow_missing=True))
    site = must(update_site.sync(tenant, "web", client=client, body=models.Site(config=config), allow_missing=True))

    receiver = Receiver(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{receiver.server_port}/"
    webhook = must(create_webhook.sync(tenant, client=client, body=models.Webhook(url=url, event_types=["domain.went_live"])))
    receiver.verifier = Webhook(webhook.secret)
    try:
        domain = must(update_domain.sync(tenant, hostname, client=client, body=models.Domain(site=site.name), allow_missing=True))
        for record in domain.dns_records:
            if not record.optional:
                print("Set this record:", record.name, record.type_, record.value)
        print("Waiting at", url, flush=True)
        while domain.state != models.DomainState.ACTIVE and domain.hostname not in receiver.live:
            receiver.handle_request()
        print(f"https://{domain.hostname}/ is served")
    finally:
        must(delete_webhook.sync(tenant, webhook.name.rpartition("/")[2], client=client))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(f"usage: {sys.argv[0]} TENANT HOSTNAME ORIGIN_URL")
    main(*sys.argv[1:])
