-- Image proxies and signed URLs need repeated slashes, but most origins merge them. So a path
-- keeps them only if it takes the same route either way, and no rule can be slipped past.
function envoy_on_request(handle)
  local headers = handle:headers()
  local sent = headers:get(":path") or ""
  if not sent:find("^[^?]*//") then
    return
  end
  local path, query = sent:match("^([^?]*)(.*)$")
  local route = handle:streamInfo():routeName()
  headers:replace(":path", path:gsub("//+", "/") .. query)
  handle:clearRouteCache()
  handle:metadata() -- whose first call has Envoy choose a route, if it has none
  local same = handle:streamInfo():routeName() == route
  -- Some origins read what follows a leading "//" as a host, and so serve another path.
  local root = tonumber(route:match("^#%d+/(%d+)$"))
  if same and root and path:sub(root + 1, root + 1) ~= "/" then
    headers:replace(":path", sent)
  end
end
