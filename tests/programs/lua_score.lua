-- The scoring input of lua_workload.c. It shares no job with lua_train.lua.
local size = ...
local seed = 7
local function random(limit)
  seed = seed * 48271 % 2147483647
  return seed % limit + 1
end

local Queue = {}
Queue.__index = Queue
function Queue:push(item)
  local i = #self + 1
  while i > 1 and self[i // 2].cost > item.cost do self[i], i = self[i // 2], i // 2 end
  self[i] = item
end
function Queue:pop()
  local top, last, i = self[1], table.remove(self), 1
  if #self == 0 then return top end
  while 2 * i <= #self do
    local child = 2 * i
    if child < #self and self[child + 1].cost < self[child].cost then child = child + 1 end
    if self[child].cost >= last.cost then break end
    self[i], i = self[child], child
  end
  self[i] = last
  return top
end

local function shortest_paths(n)
  local edges, settled, sum = {}, {}, 0
  for i = 1, n do edges[i] = { i % n + 1, random(n), random(n) } end
  local queue = setmetatable({}, Queue)
  queue:push({ node = 1, cost = 0 })
  while #queue > 0 do
    local at = queue:pop()
    if not settled[at.node] then
      settled[at.node], sum = true, sum + at.cost
      for _, to in ipairs(edges[at.node]) do queue:push({ node = to, cost = at.cost + random(9) }) end
    end
  end
  return sum
end

local function log_analysis(n)
  local bytes, hosts = {}, {}
  for _ = 1, n do
    local line = string.format("host%d GET /page/%d %d", random(40), random(500), random(9000))
    local host, path, length = line:match("^(%w+) %u+ (%S+) (%d+)$")
    if path:find("1", 1, true) then bytes[host] = (bytes[host] or 0) + tonumber(length) end
  end
  for host, total in pairs(bytes) do hosts[#hosts + 1] = total .. ":" .. host:lower() end
  table.sort(hosts)
  return #table.concat(hosts, ","):gsub("%d+", function(digits) return digits:sub(1, 2) end)
end

local function calculator(n)
  local function expression(depth)
    if depth == 0 then return tostring(random(9)) end
    return "(" .. expression(depth - 1) .. ({ "+", "-", "*" })[random(3)] .. expression(depth - 1) .. ")"
  end
  local sum = 0
  for _ = 1, n do sum = sum + select(2, pcall(load("local x = ... return x + " .. expression(3)), 1)) end
  return sum
end

local function heat(n)
  local rod = {}
  for i = 1, n do rod[i] = random(100) / 2 end
  for _ = 1, 8 do
    for i = 2, n - 1 do rod[i] = rod[i] + 0.25 * (rod[i - 1] - 2 * rod[i] + rod[i + 1]) end
  end
  return math.floor(math.abs(rod[n // 2]))
end

local function scheduler(n)
  local tasks, ticks = {}, 0
  for i = 1, 8 do
    tasks[i] = coroutine.create(function(step)
      while true do ticks, step = ticks + step, coroutine.yield() end
    end)
  end
  for i = 1, n do coroutine.resume(tasks[random(8)], i & 3) end
  return ticks
end

local checksum = 0
for _ = 1, size, 1000 do
  checksum = (checksum * 31 + shortest_paths(250) + log_analysis(300) + calculator(40) + heat(400)
    + scheduler(300)) % 1000000007
end
print("checksum " .. checksum)
