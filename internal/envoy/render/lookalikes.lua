-- To CGI and its heirs, "_" and "." in a header's name are "-". So such a name is dropped if it
-- could pass for a header that the request has too, as from a CDN, or that the site relies on.
function envoy_on_request(handle)
  local headers, odd = handle:headers(), {}
  for name in pairs(headers) do
    if name:find("[_.]") then
      odd[name] = name:gsub("[_.]", "-")
    end
  end
  headers:replace("x-shingle-table", (headers:get("x-shingle-table"):gsub("^entry,", "")))
  handle:clearRouteCache()
  handle:metadata() -- whose first call has Envoy choose a route, here in the site's table
  local site = handle:virtualHost():metadata()
  local function lists(field, name)
    return (" " .. (site:get(field) or "") .. " "):find(" " .. name .. " ", 1, true)
  end
  for name, folded in pairs(odd) do
    if (headers:get(folded) or lists("guarded", folded)) and not lists("kept", name) then
      headers:remove(name)
    end
  end
  handle:clearRouteCache()
end
