-- Does for a request what Envoy has no setting for, so that an origin can get it as it was sent.

-- Image proxies and signed URLs need repeated slashes, but most origins merge them. So a path
-- keeps them only if it takes the same route either way, and no rule can be slipped past.
local function settle_slashes(handle, headers)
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

-- To CGI and its heirs, "_" and "." in a header's name are "-". So such a name is dropped if it
-- could pass for a header that the request has too, as from a CDN, or that the site relies on.
local function drop_lookalikes(handle, headers)
  local odd
  for name in pairs(headers) do
    if name:find("[_.]") then
      odd = odd or {}
      odd[name] = name:gsub("[_.]", "-")
    end
  end
  if not odd then
    return
  end
  local site = handle:virtualHost():metadata()
  local function lists(field, name)
    return (" " .. (site:get(field) or "") .. " "):find(" " .. name .. " ", 1, true)
  end
  for name, folded in pairs(odd) do
    if (headers:get(folded) or lists("guarded", folded)) and not lists("kept", name) then
      headers:remove(name)
    end
  end
end

local SAFE = { GET = true, HEAD = true, OPTIONS = true }

function envoy_on_request(handle)
  local headers = handle:headers()
  local method = headers:get(":method")
  -- Some frameworks read "post" as POST, which no route does.
  if method:find("%l") then
    return handle:respond({ [":status"] = "400", ["content-type"] = "text/plain" }, "a method is spelled in capitals\n")
  end
  settle_slashes(handle, headers)
  drop_lookalikes(handle, headers)
  -- An origin may close an idle connection just as Envoy uses it again. A route's retry policy
  -- is the same for every method, but the router adds this header's causes to it.
  if SAFE[method] then
    headers:replace("x-envoy-retry-on", "reset")
  end
end
