// A platform's back end, with generated types. It adds a customer's domain, and waits for the
// webhook that says that the domain is served.
//
//   node add-domain.js acme shop.example.com https://app.example.net
//
// It reads the API's URL from SHINGLE_API and a provisioner's token from SHINGLE_TOKEN. Its receiver
// is on loopback, which `shingle dev` allows. docs/guides/api.md says how to generate shingle.d.ts.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

import createClient from "openapi-fetch";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

import type { components, paths } from "./shingle.js";

type Schemas = components["schemas"];

// must returns a call's result, or throws its error.
function must<T>({ data, error }: { data?: T; error?: Schemas["Status"] }): T {
  if (error === undefined) {
    return data!;
  }
  const info = error.details.find((d) => d["@type"] === "type.googleapis.com/google.rpc.ErrorInfo");
  const bad = error.details.find((d) => d["@type"] === "type.googleapis.com/google.rpc.BadRequest");
  throw new Error(`${info?.reason} [${bad?.field_violations.map((v) => v.field).join(", ") ?? ""}]: ${error.message}`);
}

if (process.argv.length !== 5) {
  console.error("usage: add-domain TENANT HOSTNAME ORIGIN_URL");
  process.exit(2);
}
const [tenant, hostname, origin] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl: process.env.SHINGLE_API, headers: { authorization: `Bearer ${process.env.SHINGLE_TOKEN}` } });
const query = { allow_missing: true };

must(await api.PATCH("/v1/tenants/{tenant}", { params: { path: { tenant }, query }, body: {} }));
const site = must(await api.PATCH("/v1/tenants/{tenant}/sites/{site}", {
  params: { path: { tenant, site: "web" }, query },
  body: { config: { origins: { app: { url: origin } } } },
}));

const receiver = createServer().listen(0, "127.0.0.1");
await once(receiver, "listening");
const url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`;
const webhook = must(await api.POST("/v1/tenants/{tenant}/webhooks", {
  params: { path: { tenant } },
  body: { url, event_types: ["domain.went_live"] },
}));

const verifier = new Webhook(webhook.secret!);
const live = new Set<string | undefined>();
receiver.on("request", async (request, response) => {
  try {
    // The signature is of the body's own text, so it is checked before that is parsed.
    const message = verifier.verify(await text(request), request.headers as Record<string, string>) as Schemas["WebhookMessage"];
    // The domain is as it stands now, and may have gone or changed since the event.
    if (message.data?.domain?.state === "ACTIVE") {
      live.add(message.data.domain.hostname);
    }
    response.writeHead(204).end(() => receiver.emit("verified"));
  } catch (error) {
    response.writeHead(error instanceof WebhookVerificationError ? 400 : 500).end();
  }
});

try {
  const domain = must(await api.PATCH("/v1/tenants/{tenant}/domains/{domain}", {
    params: { path: { tenant, domain: hostname }, query },
    body: { site: site.name },
  }));
  for (const record of domain.dns_records?.filter((r) => !r.optional) ?? []) {
    console.log("Set this record:", record.name, record.type, record.value);
  }
  console.log("Waiting at", url);
  while (domain.state !== "ACTIVE" && !live.has(domain.hostname)) {
    await once(receiver, "verified");
  }
  console.log(`https://${domain.hostname}/ is served`);
} finally {
  receiver.close();
  must(await api.DELETE("/v1/tenants/{tenant}/webhooks/{webhook}", { params: { path: { tenant, webhook: webhook.name!.split("/")[3] } } }));
}
