-- Envoy would ask with the visitor's method and Host, let only 200 pass, and obey a header that
-- removes others. Servers written for nginx or Traefik expect none of that, and a tenant's must not
-- remove the headers that origins trust.
function envoy_on_request(handle)
  local headers = handle:headers()
  headers:replace(":method", "GET")
  headers:replace(":authority", headers:get("x-shingle-auth-host"))
  headers:remove("x-shingle-auth-host")
end

function envoy_on_response(handle)
  local headers = handle:headers()
  if headers:get(":status"):find("^2") then
    headers:replace(":status", "200")
  end
  headers:remove("x-envoy-auth-headers-to-remove")
  headers:remove("x-shingle-error")
end
