-- Admits a request only while its tenant has fewer under way than there is room for. So one
-- tenant can take half of the room, two a third each, and there is always some for another.
-- Circuit breakers cannot do that: they count for one cluster, of which a tenant has many and
-- shares some, and they start from zero whenever it changes.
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
local recounted, recounted_at, since_recount = 0, 0, 0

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
  recounted, recounted_at, since_recount = total, os.time(), 0
end

local function has_room(tenant)
  local open = tenants[tenant]
  return (open and open.count or 0) < max_requests / workers - total
end

-- A script is not told how many workers there are, so each adds itself to a gauge.
local function count_workers(handle)
  local gauge = handle:stats():gauge(WORKERS_GAUGE)
  if not workers then
    gauge:inc()
  end
  workers = math.max(workers or 1, gauge:value())
end

-- Counts a request in its tenant's share, or returns false if that is full.
local function admit(handle, tenant)
  if total % 16 == 0 then
    count_workers(handle)
  end
  since_recount = since_recount + 1
  -- A recount takes time for each open request, which a flood of refusals must not multiply. But every
  -- collection walks the lists, so they are not left to fill up with requests that have ended.
  if since_recount > 512 + recounted or not has_room(tenant) and (since_recount * 16 >= total or os.time() ~= recounted_at) then
    recount()
  end
  if not has_room(tenant) then
    handle:stats():counter("share_refused"):inc()
    return false
  end
  add(tenant, handle)
  return true
end
