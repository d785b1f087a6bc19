-- Looks a request up in LIST, which redirects.go puts ahead of this, as package redirects does. Each
-- value is a status and then a target.
local function unescape(digits)
  local byte = string.char(tonumber(digits, 16))
  return byte:find("[%%/?&=]") and "%" .. digits:upper() or byte
end

local function with_query(target, query)
  if query == "" then
    return target
  end
  local before, fragment = target:match("^([^#]*)(.*)$")
  return before .. (before:find("?", 1, true) and "&" or "?") .. query .. fragment
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local sent, host = headers:get(":path") or "", headers:get(":authority"):lower()
  local path, query = sent:match("^([^?]*)%??(.*)$")
  path = path:gsub("//+", "/")
  local parameters = {}
  for parameter in query:gmatch("[^&]+") do
    parameters[#parameters + 1] = parameter
  end
  for n = math.min(#parameters, MAX_PARAMETERS), 0, -1 do
    local key = (n > 0 and path .. "?" .. table.concat(parameters, "&", 1, n) or path):gsub("%%(%x%x)", unescape)
    local found = LIST[host .. key] or LIST[key]
    if found then
      local location = with_query(found:sub(4), table.concat(parameters, "&", n + 1))
      -- A site's list can lead to a whole URL that is one of the site's own.
      if location ~= "https://" .. host .. sent then
        handle:respond({ [":status"] = found:sub(1, 3), location = location }, nil)
      end
      return
    end
  end
end
