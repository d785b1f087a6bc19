"""Prints every event as it happens. A generated call would wait for the end of the stream, so this
reads it by the line, and leaves each line to the generated model."""

import json
import os
import sys

from shingle_client import AuthenticatedClient, models

http = AuthenticatedClient(os.environ["SHINGLE_API"], token=os.environ["SHINGLE_TOKEN"]).get_httpx_client()
with http.stream("GET", "/v1/tenants/-/events:watch", headers={"accept": "application/x-ndjson"}) as response:
    if response.headers["content-type"] != "application/x-ndjson":  # a refusal comes as one JSON object
        sys.exit(models.Status.from_dict(json.loads(response.read())).message)
    for text in response.iter_lines():
        line = models.WatchEventsLine.from_dict(json.loads(text))
        if line.error:
            sys.exit(f"{line.error.details[0].reason}: {line.error.message}")
        for event in line.result.events:
            print(event.action, *event.resources, flush=True)
