-- Admits a request only while its tenant has fewer under way than there is room for. So one
-- tenant can take half of the room, two a third each, and there is always some for another.
-- Each worker runs this by itself, for an equal part of max_requests.

-- A request may hold a file towards its visitor and one towards its origin, and visitors with
-- no request hold files too.
local limits = io.open("/proc/self/limits")
if limits then
  local files = tonumber(limits:read("*a"):match("Max open files%s+(%d+)"))
  max_requests = math.min(max_requests, (files or math.huge) / 3)
  limits:close()
end

-- Envoy tells a script nothing when a request ends, but lets go of its handle. So these lists
-- hold handles weakly, and a count is too high until the next recount.
local WEAK = { __mode = "v" }
local tenants, total = {}, 0
local workers
local recounted_at, since_recount = 0, 0

local function add(tenant, handle)
  local open = tenants[tenant]
  if not open then
    open = setmetatable({ count = 0 }, WEAK)
    tenants[tenant] = open
  end
  open.count = open.count + 1
  open[open.count] = handle
  -- A tenant may have got more than its half while there seemed to be fewer workers.
  if open.count <= math.ceil(max_requests / workers / 2) then
    total = total + 1
  end
end

local function recount()
  collectgarbage()
  local before = tenants
  tenants, total = {}, 0
  for tenant, open in pairs(before) do
    for i = 1, open.count do
      local handle = open[i]
      if handle then
        add(tenant, handle)
      end
    end
  end
  recounted_at, since_recount = os.time(), 0
end

local function has_room(tenant)
  local open = tenants[tenant]
  return (open and open.count or 0) < max_requests / workers - total
end

-- A script is not told how many workers there are, so each adds itself to a gauge.
local function count_workers(handle)
  local gauge = handle:stats():gauge(workers_gauge)
  if not workers then
    gauge:inc()
  end
  workers = math.max(workers or 1, gauge:value())
end

function envoy_on_request(handle)
  local tenant = handle:virtualHost():metadata():get("tenant")
  if not tenant then
    return
  end
  if total % 16 == 0 then
    count_workers(handle)
  end
  since_recount = since_recount + 1
  -- A recount takes time for each open request, which a flood of refusals must not multiply.
  if not has_room(tenant) and (since_recount * 16 >= total or os.time() ~= recounted_at) then
    recount()
  end
  if has_room(tenant) then
    return add(tenant, handle)
  end
  handle:stats():counter("refused"):inc()
  handle:streamInfo():drainConnectionUponCompletion()
  handle:respond(
    { [":status"] = "503", ["retry-after"] = "1", ["cache-control"] = "no-store", ["content-type"] = "text/plain" },
    "this site has too many requests under way\n")
end
