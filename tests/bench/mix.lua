-- For wrk, with one connection for each thread, so that a response belongs to the last request.
-- Arguments: the share of junk in percent, the number of hot products, and a seed.
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } instant;
  int clock_gettime(int clock, instant *now);
]]
local CLOCK_MONOTONIC = 1
local now = ffi.new("instant")

---@return number
local function microseconds()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, now)
  return tonumber(now.seconds) * 1e6 + tonumber(now.nanoseconds) / 1e3
end

local threads = {}
local junk_share, hot, is_junk, sent_at = 0, 1, false, 0

---@param thread userdata
function setup(thread)
  table.insert(threads, thread)
  thread:set("number", #threads)
end

---@param arguments string[]
function init(arguments)
  junk_share, hot = tonumber(arguments[1]) / 100, tonumber(arguments[2])
  math.randomseed(tonumber(arguments[3]) * 1000 + number)
  real_latencies, wrong = {}, 0 -- global, so that `done` can fetch them
end

---@return string
function request()
  is_junk = math.random() < junk_share
  local id = is_junk and 1e9 + math.random(2e9) or math.random(hot)
  sent_at = microseconds()
  return wrk.format("GET", string.format("/products/%.0f", id))
end

---@param status integer
function response(status)
  if status ~= (is_junk and 404 or 200) then
    wrong = wrong + 1
  elseif not is_junk then
    real_latencies[#real_latencies + 1] = microseconds() - sent_at
  end
end

---@param summary {requests: integer, duration: number}
function done(summary)
  local all, all_wrong = {}, 0
  for _, thread in ipairs(threads) do
    for _, latency in ipairs(thread:get("real_latencies")) do
      all[#all + 1] = latency
    end
    all_wrong = all_wrong + thread:get("wrong")
  end
  table.sort(all)
  print(string.format("RESULT %d %f %f %d", summary.requests, summary.duration / 1e6,
                      all[math.ceil(#all * 0.99)] or 0, all_wrong))
end
