-- Goes in front of the library's script, and moves TIME by the seconds in the key clock-offset.
local redis = (function(real)
  local function call(command, ...)
    local reply = real.call(command, ...)
    if command == 'TIME' then
      reply[1] = string.format('%.0f', reply[1] + (real.call('GET', 'clock-offset') or 0))
    end
    return reply
  end
  return {call = call, pcall = real.pcall, error_reply = real.error_reply}
end)(redis)
