-- The training input of lua_workload.c. Time is proportional to the argument.
local size = ...
local seed = 1
local function random(limit)
  seed = (seed * 1103515245 + 12345) & 0x7fffffff
  return (seed >> 8) % limit + 1
end
local jobs = {}

function jobs.words(n)
  local parts = {}
  for i = 1, n do parts[i] = string.char(96 + random(9), 96 + random(5)):rep(random(3)) end
  local text, counts, words = table.concat(parts, " "), {}, {}
  for word in text:gmatch("%a+") do counts[word] = (counts[word] or 0) + 1 end
  for word in pairs(counts) do words[#words + 1] = word end
  table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
  return #text:gsub("(a)(%a)", "%2%1") + counts[words[1]] + #words[#words]:upper()
end

function jobs.trees(n)
  local function insert(node, key)
    if not node then return { key = key } end
    if key < node.key then node.left = insert(node.left, key) else node.right = insert(node.right, key) end
    return node
  end
  local function height(node) return node and 1 + math.max(height(node.left), height(node.right)) or 0 end
  local root
  for _ = 1, n // 2 do root = insert(root, random(10000)) end
  return height(root)
end

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector:scaled(by) return vector(self.x * by, self.y * by) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

function jobs.orbit(n)
  local place, speed = vector(1.0, 0.0), vector(0.0, 1.0)
  for _ = 1, n // 2 do
    speed = speed + place:scaled(-0.01 / place:length() ^ 3)
    place = place + speed:scaled(0.01)
  end
  return math.floor(place.x * 100)
end

function jobs.primes(n)
  local composite, found = {}, {}
  for i = 1, n * 3 do composite[i] = false end
  for i = 2, #composite do
    if not composite[i] then
      table.insert(found, i)
      for multiple = i * i, #composite, i do composite[multiple] = true end
    end
  end
  return #found + table.remove(found)
end

function jobs.pipeline(n)
  local function adder(amount) return function(value) return value + amount end end
  local sum = 0
  for value in coroutine.wrap(function() for i = 1, n // 3 do coroutine.yield(adder(i)(1)) end end) do
    local ok, result = pcall(function(...)
      if value % 16 == 0 then error("refused") end
      return select("#", ...) + value
    end, 1, 2)
    sum = sum + (ok and result or 0)
  end
  return sum
end

function jobs.serialize(n)
  local lines = {}
  for i = 1, n // 8 do lines[i] = ("{ id = %d, name = %q },"):format(random(999), "row" .. i) end
  local sum = 0
  for _, row in ipairs(load("return {" .. table.concat(lines, "\n") .. "}")()) do
    sum = sum + row.id + tonumber(row.name:sub(4)) + row.name:byte(1) + #tostring(row.id)
  end
  return sum
end

local checksum = 0
for left = size, 1, -1000 do
  for _, name in ipairs({ "words", "trees", "orbit", "primes", "pipeline", "serialize" }) do
    checksum = (checksum * 31 + jobs[name](math.min(left, 1000))) % 1000000007
  end
end
print("checksum " .. checksum)
