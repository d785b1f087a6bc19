-- Puts a policy's page in place of the built-in one. The filter's context names the annex of each page.
local NAMED = { maintenance = true, pending = true, suspended = true }

function envoy_on_response(handle)
  local headers = handle:headers()
  local cause = headers:get("x-shingle-error")
  if not cause or not (headers:get("content-type") or ""):find("^text/html") then
    return
  end
  local pages = handle:filterContext()
  local annex = NAMED[cause] and pages:get(cause) or pages:get(headers:get(":status")) or pages:get("error")
  -- The answer to a HEAD has no body.
  if not annex or not handle:body() then
    return
  end
  local request = { [":method"] = "GET", [":path"] = "/", [":authority"] = "page", ["x-shingle-table"] = annex }
  local answer, page = handle:httpCall("shingle-pages", request, nil, 1000)
  if answer[":status"] == "200" then
    headers = handle:headers()
    page = page:gsub("{{request_id}}", { ["{{request_id}}"] = headers:get("x-request-id") })
    headers:replace("content-length", #page)
    handle:body():setBytes(page)
  end
end
