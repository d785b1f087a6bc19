-- Takes a request from the entry table to its site's: checks its Host, finds that name's stub,
-- and waits for the stub if Envoy lacks it. script.go puts the settings and share.lua ahead of this.

-- Nearly all that this does is call into Envoy, which compiled code does more slowly than the
-- interpreter. And a collection that runs to its end at once keeps the heap in the CPU's cache.
-- Together these save about a seventh of a warm request's CPU.
jit.off()
collectgarbage("setstepmul", 0)

local TABLE = "x-shingle-table"
-- A call is made again in case Envoy has forgotten what it asked, as when its stream is cut.
local TIMEOUTS_MS = { 500, 1000, 2000, 4000, 4000 }
-- An eviction from the same bucket makes a request ask again, and this bounds how often.
local MAX_ASKS = 16
local SAFE = { GET = true, HEAD = true, OPTIONS = true }

-- replies.go has the words for each cause.
local STATUS = {
  ["bad-method"] = "400", ["unknown-host"] = "404", pending = "404", ["not-loaded"] = "503", busy = "503",
  -- On this status a browser opens a connection of its own for the host.
  misdirected = "421",
}

-- Ends the script.
local function refuse(handle, cause)
  local status = STATUS[cause]
  handle:respond({ [":status"] = status, ["x-shingle-error"] = cause, ["retry-after"] = status == "503" and "1" or nil }, nil)
end

-- Ends the script. On this status a client keeps the method and the body.
local function redirect_to_https(handle)
  local headers = handle:headers()
  handle:respond({ [":status"] = "308", location = "https://" .. headers:get(":authority") .. PORT .. headers:get(":path") }, nil)
end

local function bucket_of(name)
  local hash = 0
  for i = 1, #name do
    hash = (hash * 65599 + name:byte(i)) % 2147483647
  end
  return "b" .. hash % BUCKETS
end

-- Returns the status of a call to the miss listener. Whatever the handle gave before is then void.
local function call(handle, host, timeout)
  local request = { [":method"] = "GET", [":path"] = "/", [":authority"] = host }
  return handle:httpCall("shingle-miss", request, nil, timeout)[":status"]
end

-- Returns the stub of name, which is the request's Host, or else nil and the cause to refuse for.
local function find_stub(handle, name)
  local answered, failures = nil, 0
  for _ = 1, MAX_ASKS do
    handle:headers():replace(TABLE, bucket_of(name))
    handle:clearRouteCache()
    -- The first call of this has Envoy choose a route.
    handle:metadata()
    local found = handle:virtualHost():metadata()
    local stub = found:get("stub")
    if stub then
      return stub
    end
    -- Shingle sends the stub ahead of its answer, and raises the generation when it removes one.
    local generation = found:get("generation") or "0"
    if generation == answered then
      return nil, "unknown-host"
    end
    local status = call(handle, generation .. "." .. name, TIMEOUTS_MS[failures + 1])
    if status == "404" then
      answered = generation
    elseif status == "429" or failures + 1 == #TIMEOUTS_MS then
      break
    else
      failures = failures + 1
    end
  end
  return nil, "not-loaded"
end

local function is_hostname(name)
  for label in (name .. "."):gmatch("([^.]*)%.") do
    if #label > 63 or not label:find("^[%w_][%w_-]*$") or label:find("-$") then
      return false
    end
  end
  return name == "localhost" or #name <= 253 and name:find("%.%d*[^.%d][^.]*$") ~= nil
end

local function parent(name)
  return name:match("%.(.*)")
end

local function certificate_covers(handle, host, sni)
  if handle:headers():get(TABLE) == "entry,wildcard" then
    return parent(host) == parent(sni)
  end
  local wildcard = "*." .. (parent(host) or "")
  for _, name in ipairs(handle:streamInfo():downstreamSslConnection():dnsSansLocalCertificate()) do
    if name:lower() == host or name:lower() == wildcard then
      return true
    end
  end
  return false
end

-- Is find_stub for a name that is not the Host, whose own stub has been looked up before.
local function find_other_stub(handle, name)
  -- Only after a call will Envoy choose a route again, and one that fails at once, as when too many
  -- are under way, does not count. The Host's stub would then pass for the other's.
  if call(handle, "pause", TIMEOUTS_MS[#TIMEOUTS_MS]) ~= "200" then
    return nil, "not-loaded"
  end
  local host = handle:headers():get(":authority")
  handle:headers():replace(":authority", name)
  local stub, cause = find_stub(handle, name)
  handle:headers():replace(":authority", host)
  return stub, cause
end

-- Returns the cause to refuse for, unless the tenant with a uid has the SNI.
local function check_owner(handle, sni, uid)
  local stub, cause = find_other_stub(handle, sni)
  if not stub or stub:match("^%S+ %S+ (%S+)") ~= uid then
    return cause == "not-loaded" and cause or "misdirected"
  end
end

-- Is find_stub for plain HTTP, where a name with no domain may have one that awaits its proof. Only
-- a browser is worth the second lookup, which finds the deployment's page for that.
local function find_plain_stub(handle, name)
  local stub, cause = find_stub(handle, name)
  if cause ~= "unknown-host" then
    return stub, cause
  end
  local accept = handle:headers():get("accept") or ""
  return accept:find("text/html", 1, true) and find_other_stub(handle, PENDING), "pending"
end

-- For a Host that is not the SNI, returns the name to serve, or nil if there is none. It also says
-- whether the name must be the same tenant's as the SNI.
local function vet(handle, host, sni)
  if sni == "" and not is_hostname(host) and FALLBACK ~= "" then
    handle:headers():replace(":authority", FALLBACK)
    return FALLBACK
  elseif not is_hostname(host) then
    return nil
  elseif sni == "" or sni == host or certificate_covers(handle, host, sni) then
    return host
  elseif parent(host) == sni or parent(sni) == host or parent(host) == parent(sni) then
    return host, true
  end
end

local function has_lookalike(headers)
  local found = false
  -- Envoy lets no header change until an iteration has reached its end.
  for name in pairs(headers) do
    found = found or name:find("[_.]")
  end
  return found
end

local function introduce_domain(headers, tenant, uid, redirect, metadata)
  headers:replace("x-shingle-tenant", tenant)
  headers:replace("x-shingle-tenant-uid", uid)
  -- A request that a route redirects internally comes here again with the headers that it had.
  if metadata == "" then
    headers:remove("x-shingle-metadata")
  else
    headers:replace("x-shingle-metadata", metadata)
  end
  if redirect ~= "" then
    headers:replace("x-shingle-redirect", redirect)
  end
end

local function introduce_visitor(headers, info, plain)
  local address = info:downstreamRemoteAddress():match("^%[?([^%]]*)%]?:%d+$")
  -- A proxy that listens on IPv6 may name an IPv4 visitor so, and no list of addresses would match.
  if address:find("^::ffff:%d+%.") then
    address = address:sub(8)
    headers:replace("x-shingle-mapped-ip", address)
  end
  headers:replace("x-shingle-client-ip", address)
  -- One address and no chain, since origins differ in which end they believe. With trusted proxies
  -- this header has arrived as anyone sent it, and a route may match on it.
  headers:replace("x-forwarded-for", address)
  headers:replace("x-real-ip", address)
  headers:replace("x-forwarded-host", headers:get(":authority") .. (plain and "" or PORT))
  -- Only some Envoys would send this.
  headers:remove("x-envoy-external-address")
  local referer = headers:get("x-shingle-referer")
  if referer then
    headers:replace("referer", referer)
    headers:remove("x-shingle-referer")
  end
end

function envoy_on_request(handle)
  local headers, info = handle:headers(), handle:streamInfo()
  local method = headers:get(":method")
  -- Some frameworks read "post" as POST, which no route does.
  if not SAFE[method] and method:find("%l") then
    return refuse(handle, "bad-method")
  end

  local host, sni = headers:get(":authority"):lower(), info:requestedServerName()
  local plain, relative = sni == "" and headers:get("x-forwarded-proto") == "http", nil
  if plain and not is_hostname(host) then
    return redirect_to_https(handle)
  elseif host ~= sni or sni == "" then
    sni = sni:lower():gsub("%.$", "")
    host, relative = vet(handle, host, sni)
    if not host then
      return refuse(handle, "misdirected")
    end
  end
  local stub, cause = (plain and find_plain_stub or find_stub)(handle, host)
  if not stub then
    return refuse(handle, cause)
  end
  local site, tenant, uid, redirect, metadata, star, schemes = stub:match("^(%S+) (%S+) (%S+) (%S*) (%S*) (%*?)(%S*)$")
  cause = schemes == "http" and not plain and "unknown-host" or relative and check_owner(handle, sni, uid)
  if cause then
    return refuse(handle, cause)
  end

  headers, info = handle:headers(), handle:streamInfo()
  if LOGGING then
    info:dynamicMetadata():set("shingle", "tenant", tenant)
  end
  if COUNTING and tenant ~= "-" then
    local notes = info:dynamicMetadata()
    notes:set("shingle", "account", tenant .. "/" .. uid)
    notes:set("shingle", "domain", (star == "" and host or "*." .. parent(host)) .. " " .. site)
  end
  if plain and schemes == "" then
    return redirect_to_https(handle)
  end
  -- Fixed tables answer at once, and a suspended tenant's earlier requests may still be open.
  if not site:find("^fixed-") and not admit(handle, tenant) then
    info:drainConnectionUponCompletion()
    return refuse(handle, "busy")
  end

  local lookalike = has_lookalike(headers)
  introduce_domain(headers, tenant, uid, redirect, metadata)
  introduce_visitor(headers, info, plain)
  -- An origin may close an idle connection just as Envoy uses it again. A route's retry policy
  -- is the same for every method, but the router adds this header's causes to it.
  if SAFE[method] then
    headers:replace("x-envoy-retry-on", "reset")
  end
  -- A request with a look-alike header goes back to the entry table, where lookalikes.lua runs and moves it on.
  headers:replace(TABLE, (lookalike and "entry," or "") .. site .. "," .. host)
  handle:clearRouteCache()
end
